#include "profiler/recording/build_runner.h"

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "common/error.h"
#include "engine/core/options.h"
#include "engine/zoo/zoo.h"
#include "profiler/recording/machine.h"
#include "profiler/request/runtimes.h"
#include "profiler/statistics/interference.h"

namespace opscope::profiler {
namespace {

std::vector<int64_t> latencies_of(const Json& reply, int count) {
    const std::vector<int64_t> latencies = reply.at("latency_ns");
    expect_of_worker(std::ssize(latencies) == count && std::ranges::min(latencies) >= 0,
                     "it needs one latency for each run");
    return latencies;
}

}  // namespace

BuildRunner::BuildRunner(const RecordRequest& request, const Workload& workload,
                         const BuildSpec& spec, const std::atomic<bool>& cancel)
    : request_(&request),
      workload_(&workload),
      spec_(workload.to_run(spec)),
      cancel_(&cancel),
      load_(load_request(spec_, workload.model, new_folder(workload.folder), request.seed)),
      instances_(worker_command(spec_, request.program, workload.folder),
                 engine::parse_options(spec_.options).cpus, cancel,
                 request.timeout_seconds.value_or(Worker::kUsualPatience)) {
    require(!needs_onnx_file(spec_) || !model().starts_with(engine::kZooPrefix),
            "build '{}': another runtime needs a file; `opscope zoo {} -o FILE.onnx` writes one",
            spec.name, model());
    load_["inputs"] = workload.input_files;
    if (workload.header.train) {
        load_["training"] = workload.header.training;
    }
    build_ = {.name = spec.name, .options = for_model(spec, workload.model).public_options()};
}

std::string BuildRunner::model() const {
    return model_file(load_.at("model"));
}

bool BuildRunner::is_movable() const {
    return load_.at("options").at("threads") == "1" && !spec_.options.contains("cpus");
}

void BuildRunner::start_instance() {
    instances_.start(load_);
    require(!workload_->header.train || worker().offers("training"),
            "its worker does not offer training; drop --train, or that build");
}

storage::Properties BuildRunner::worker_versions() {
    return Worker(worker_command(spec_, request_->program, workload_->folder), {}, *cancel_,
                  request_->timeout_seconds.value_or(Worker::kUsualPatience))
        .versions();
}

std::vector<int64_t> BuildRunner::run(int count, bool profiled) {
    return latencies_of(worker().ask({{"request", "run"}, {"count", count}, {"profile", profiled}}),
                        count);
}

Json BuildRunner::source_nodes() const {
    return Worker({request_->program.string(), "worker"}, {}, *cancel_)
        .ask({{"request", "nodes"}, {"model", load_.at("model")}})
        .at("nodes");
}

BuildRunner BuildRunner::without_quantization() const {
    BuildRunner twin(*request_, *workload_, spec_, *cancel_);
    twin.load_["options"]["quant"] = "none";
    if (spec_.options.contains(engine::kRulesKey)) {
        twin.load_["options"]["keep-f32"] = "*";
    }
    // A GPU may take one process at a time, and the twin lives beside this one.
    if (spec_.uses_gpu()) {
        twin.load_["options"].erase("backend");
        twin.load_["options"].erase("tf32");
    }
    return twin;
}

void BuildRunner::calibrate() {
    Json request = load_;
    request.update({{"request", "calibrate"}, {"data", workload_->calibration_data}});
    load_["calibration"] = worker().ask(request).at("calibration");
    start_instance();
}

// A worker that cannot change its inputs loads the model again.
int64_t BuildRunner::feed(const Json& input_files) {
    Json request = worker().offers("feed") ? Json{{"request", "feed"}} : load_;
    request["inputs"] = input_files;
    const Json reply = worker().ask(request);
    return reply.value("prepare_ns", reply.value("load_ns", int64_t{0}));
}

void BuildRunner::begin_trial(int number, bool keep_weights) {
    const Json& earlier = workload_->earlier_input_files;
    Json request = load_;
    if (keep_weights || !earlier.is_null()) {
        request["keep_weights"] = true;
        request["inputs"] = earlier.is_null() ? workload_->input_files : earlier;
    }
    const Json reply = worker().ask(request);
    trial_ = {.number = number, .load_ns = reply.value("load_ns", int64_t{0})};
    if (workload_->experiment->times_preparing()) {
        trial_.prepare_ns["first size"] = reply.value("prepare_ns", trial_.load_ns);
    }
    if (!earlier.is_null()) {
        run(1);
        trial_.prepare_ns["new size"] = feed(workload_->input_files);
    }
    trial_.first_run_ns = run(1).front();
    if (!earlier.is_null()) {
        feed(earlier);
        trial_.prepare_ns["seen size"] = feed(workload_->input_files);
    }
    runs_so_far_ = 0;
    profiled_runs_.clear();
    counts_.clear();
}

void BuildRunner::run_burst(const BurstOrder& order) {
    const int dropped = order.warms_up ? 1 : 0;
    Json request{{"request", "run"}, {"count", order.runs + dropped}, {"profile", order.profiled}};
    if (order.cpu) {
        request["cpu"] = *order.cpu;
    }
    // A spinning thread must get a CPU in order to stop, and that wait delayed no run.
    instances_.take_waited_ns();
    const ConditionsMeter meter;
    const int64_t start = now_ns();
    const Json reply = worker().ask(request);
    const int64_t request_ns = now_ns() - start;
    const std::vector<int64_t> latencies = latencies_of(reply, order.runs + dropped);
    storage::Burst burst{.round = order.round,
                         .profiled = order.profiled,
                         .latency_ns = {latencies.begin() + dropped, latencies.end()},
                         .waited_ns = instances_.take_waited_ns() + meter.stolen_ns()};
    if (!order.cpu) {
        burst.waited_ns = waited_in_runs(burst, request_ns, dropped);
    }
    if (latencies.size() > 1 && std::min(latencies[0], latencies[1]) > 0) {
        first_over_second_.logs.push_back(
            std::log(static_cast<double>(latencies[0]) / static_cast<double>(latencies[1])));
    }
    if (order.profiled && !build_.operators.empty()) {
        std::vector<ProfiledRun> made =
            profiled_runs(reply, build_.operators.size(), runs_so_far_, dropped);
        burst.operator_ns = operator_medians(made, build_.operators.size());
        std::ranges::move(made, std::back_inserter(profiled_runs_));
        count_lost_records(reply, counts_);
    }
    runs_so_far_ += order.runs;
    trial_.bursts.push_back(std::move(burst));
}

bool BuildRunner::needs_warming_up() const {
    constexpr double kHarmless = 1.015;
    const Estimate first = estimate_paired(trimmed(first_over_second_));
    return first.interval && first.interval->low > 1 && first.ratio > kHarmless;
}

storage::TrialRecord BuildRunner::end_trial() {
    // Events are kept for this many trials, which bounds the file's size.
    constexpr int kSampledTrials = 16;
    const Json reply = worker().ask({{"request", "memory"}});
    trial_.peak_bytes = reply.value("peak_bytes", int64_t{0});
    trial_.figures = reply.value("figures", storage::Figures{});
    instances_.dismiss();
    storage::TrialRecord record{.build = build_.name, .trial = trial_, .counts = counts_};
    if (!profiled_runs_.empty() && trial_.number < kSampledTrials) {
        std::ranges::sort(profiled_runs_, {}, &ProfiledRun::latency_ns);
        for (const ProfiledRun& run :
             {profiled_runs_[(profiled_runs_.size() - 1) / 2], profiled_runs_.back()}) {
            record.events[run.run] = run.events;
            record.activities[run.run] = run.activities();
        }
    }
    return record;
}

}  // namespace opscope::profiler

#include "profiler/recording/build_runner.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "engine/core/options.h"
#include "engine/zoo/zoo.h"
#include "profiler/request/runtimes.h"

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
      spec_(for_model(spec, workload.model)),
      cancel_(&cancel),
      load_(load_request(spec_, workload.model, new_folder(workload.folder), request.seed)) {
    require(!needs_onnx_file(spec_) || !model().starts_with(engine::kZooPrefix),
            "build '{}': another runtime needs a file; `opscope zoo {} -o FILE.onnx` writes one",
            spec.name, model());
    load_["inputs"] = workload.input_files;
    if (workload.header.train) {
        load_["training"] = workload.header.training;
    }
    build_ = {.name = spec.name, .options = spec_.public_options()};
}

std::string BuildRunner::model() const {
    return model_file(load_.at("model"));
}

void BuildRunner::start_worker() {
    worker_.reset();
    worker_ = std::make_unique<Worker>(worker_command(spec_, request_->program, workload_->folder),
                                       engine::parse_options(spec_.options).cpus, *cancel_,
                                       request_->timeout_seconds.value_or(patience_seconds_));
    require(!workload_->header.train || worker_->offers("training"),
            "its worker does not offer training; drop --train, or that build");
}

storage::Properties BuildRunner::worker_versions() {
    start_worker();
    storage::Properties versions = worker_->versions();
    end_worker();
    return versions;
}

std::vector<int64_t> BuildRunner::run(int count, bool profiled) {
    return latencies_of(worker_->ask({{"request", "run"}, {"count", count}, {"profile", profiled}}),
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
    return twin;
}

void BuildRunner::calibrate() {
    start_worker();
    Json request = load_;
    request.update({{"request", "calibrate"}, {"data", workload_->calibration_data}});
    load_["calibration"] = worker_->ask(request).at("calibration");
}

// A worker that cannot change its inputs loads the model again.
int64_t BuildRunner::feed(const Json& input_files) {
    Json request = worker_->offers("feed") ? Json{{"request", "feed"}} : load_;
    request["inputs"] = input_files;
    const Json reply = worker_->ask(request);
    return reply.value("prepare_ns", reply.value("load_ns", int64_t{0}));
}

void BuildRunner::begin_trial(int number, bool keep_weights) {
    start_worker();
    const Json& earlier = workload_->earlier_input_files;
    Json request = load_;
    if (keep_weights || !earlier.is_null()) {
        request["keep_weights"] = true;
        request["inputs"] = earlier.is_null() ? workload_->input_files : earlier;
    }
    const Json reply = worker_->ask(request);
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

void BuildRunner::run_burst(int round, bool profiled, int runs) {
    // The first run only warms the caches, which the other builds have just filled.
    const Json reply =
        worker_->ask({{"request", "run"}, {"count", runs + 1}, {"profile", profiled}});
    const std::vector<int64_t> latencies = latencies_of(reply, runs + 1);
    storage::Burst burst{round, profiled, {latencies.begin() + 1, latencies.end()}};
    if (profiled && !build_.operators.empty()) {
        std::vector<ProfiledRun> made = profiled_runs(reply, build_.operators.size(), runs_so_far_);
        burst.operator_ns = operator_medians(made, build_.operators.size());
        std::ranges::move(made, std::back_inserter(profiled_runs_));
        count_lost_records(reply, counts_);
    }
    runs_so_far_ += runs;
    trial_.bursts.push_back(std::move(burst));
}

storage::TrialRecord BuildRunner::end_trial() {
    // Events are kept for this many trials, which bounds the file's size.
    constexpr int kSampledTrials = 16;
    trial_.peak_bytes = worker_->ask({{"request", "memory"}}).value("peak_bytes", int64_t{0});
    end_worker();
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

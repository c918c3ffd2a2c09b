#include "profiler/recording/contestant.h"

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "engine/zoo/zoo.h"
#include "profiler/analysis/statistics.h"

namespace opscope::profiler {
namespace {

constexpr double kNsPerSecond = 1e9;

fs::path new_folder(const fs::path& parent) {
    for (int number = 0;; ++number) {
        if (fs::path folder = parent / std::to_string(number); fs::create_directory(folder)) {
            return folder;
        }
    }
}

void expect(bool condition, const char* what) {
    if (!condition) {
        throw WorkerFailure(
            fmt::format("the worker's reply does not follow the protocol: {}", what));
    }
}

std::vector<int64_t> latencies_of(const Json& reply, int count) {
    const std::vector<int64_t> latencies = reply.at("latency_ns");
    expect(std::ssize(latencies) == count && std::ranges::min(latencies) >= 0,
           "it needs one latency for each run");
    return latencies;
}

}  // namespace

Workload prepare_workload(const RecordRequest& request, const std::string& model, const Dims& dims,
                          const fs::path& scratch, const std::atomic<bool>& cancel) {
    Worker worker({request.program.string(), "worker"}, {}, cancel);
    const Json reply = worker.ask({{"request", "inputs"},
                                   {"model", model},
                                   {"shapes", request.shapes},
                                   {"dims", dims},
                                   {"data", request.data},
                                   {"seed", request.seed},
                                   {"folder", new_folder(scratch).string()}});
    Workload workload{.model = model,
                      .input_files = reply.at("inputs"),
                      .header = {.model = public_name(model), .inputs = reply.at("inputs")},
                      .warnings = reply.at("warnings")};
    std::vector<std::string> hashes;
    for (const Json& file : workload.input_files) {
        hashes.push_back(content_hash(file.at("path").get<std::string>()));
    }
    workload.header.inputs_hash = join(hashes, " ");
    return workload;
}

Contestant::Contestant(const RecordRequest& request, const Workload& workload,
                       const BuildSpec& spec, const std::atomic<bool>& cancel)
    : request_(&request), spec_(&spec), cancel_(&cancel) {
    const std::string& model = spec.model.empty() ? workload.model : spec.model;
    load_ = {{"request", "load"},
             {"model", model},
             {"options", spec.options},
             {"inputs", workload.input_files}};
    build_ = {.name = spec.name,
              .options = spec.public_options(),
              .model_hash =
                  model.starts_with(engine::kZooPrefix) ? to_lower(model) : content_hash(model)};
}

void Contestant::start_worker() {
    const std::vector<std::string> own{request_->program.string(), "worker"};
    worker_.reset();
    worker_ = std::make_unique<Worker>(spec_->worker.empty() ? own : spec_->worker,
                                       engine::parse_options(spec_->options).cpus, *cancel_);
}

std::vector<int64_t> Contestant::run(int count) {
    return latencies_of(worker_->ask({{"request", "run"}, {"count", count}, {"profile", false}}),
                        count);
}

std::vector<SavedOutput> Contestant::save_outputs(const fs::path& scratch) {
    const Json reply =
        worker_->ask({{"request", "outputs"}, {"folder", new_folder(scratch).string()}});
    std::vector<SavedOutput> outputs;
    for (const Json& file : reply.at("outputs")) {
        outputs.push_back({file.at("name"), file.at("path").get<std::string>()});
    }
    return outputs;
}

void Contestant::read_description(Rehearsal& rehearsal) {
    const Json reply = worker_->ask({{"request", "describe"}});
    for (const auto& [key, value] : reply.value("options", storage::Properties{})) {
        build_.options[key] = value;
    }
    build_.versions = worker_->versions();
    rehearsal.warnings = reply.value("warnings", std::vector<std::string>{});
    build_.nodes = reply.value("nodes", build_.nodes);
    std::vector<storage::Operator> operators = reply.value("operators", build_.operators);
    for (const storage::Operator& op : operators) {
        for (const int node : op.nodes) {
            expect(node >= 0 && node < std::ssize(build_.nodes),
                   "an operator names an unknown node");
        }
    }
    build_.operators = std::move(operators);
}

Rehearsal Contestant::rehearse(const fs::path& scratch) {
    Rehearsal rehearsal;
    std::vector<SavedOutput> in_float;
    if (spec_->is_quantized()) {
        start_worker();
        Json request = load_;
        request["options"]["quant"] = "none";
        worker_->ask(request);
        run(1);
        in_float = save_outputs(scratch);
        start_worker();
        request = load_;
        request.update({{"request", "calibrate"}, {"data", request_->calibration_data}});
        load_["calibration"] = worker_->ask(request).at("calibration");
    }
    const int64_t start = now_ns();
    begin_trial(0);
    rehearsal.startup_seconds = static_cast<double>(now_ns() - start) / kNsPerSecond;
    rehearsal.run_seconds = static_cast<double>(std::ranges::min(run(2))) / kNsPerSecond;
    rehearsal.outputs = save_outputs(scratch);
    read_description(rehearsal);
    end_worker();
    if (spec_->is_quantized()) {
        build_.errors[storage::kFloatReference] = compare_outputs(in_float, rehearsal.outputs);
    }
    return rehearsal;
}

void Contestant::begin_trial(int number) {
    start_worker();
    const int64_t load_ns = worker_->ask(load_).value("load_ns", int64_t{0});
    trial_ = {.number = number, .load_ns = load_ns, .first_run_ns = run(1).front()};
    runs_so_far_ = 0;
    profiled_runs_.clear();
}

std::vector<storage::Event> Contestant::read_events(const Json& flat) const {
    const std::vector<int64_t> numbers = flat;
    expect(numbers.size() % 3 == 0, "an event is three numbers");
    std::vector<storage::Event> events;
    for (size_t i = 0; i < numbers.size(); i += 3) {
        expect(numbers[i] >= 0 && numbers[i] < std::ssize(build_.operators) && numbers[i + 2] >= 0,
               "an event names an unknown operator, or has a negative time");
        events.push_back({static_cast<int>(numbers[i]), numbers[i + 1], numbers[i + 2]});
    }
    return events;
}

void Contestant::run_burst(int round, bool profiled, int runs) {
    // The first run only warms the caches, which the other builds have just filled.
    const Json reply =
        worker_->ask({{"request", "run"}, {"count", runs + 1}, {"profile", profiled}});
    const std::vector<int64_t> latencies = latencies_of(reply, runs + 1);
    storage::Burst burst{round, profiled, {latencies.begin() + 1, latencies.end()}};
    if (profiled && !build_.operators.empty()) {
        std::vector<std::vector<double>> times(build_.operators.size(), std::vector<double>(runs));
        for (int i = 0; i < runs; ++i) {
            profiled_runs_.push_back(
                {runs_so_far_ + i, burst.latency_ns[i], read_events(reply.at("events").at(i + 1))});
            for (const storage::Event& event : profiled_runs_.back().events) {
                times[event.op][i] += static_cast<double>(event.duration_ns);
            }
        }
        for (std::vector<double>& of_operator : times) {
            burst.operator_ns.push_back(std::llround(median(std::move(of_operator))));
        }
    }
    runs_so_far_ += runs;
    trial_.bursts.push_back(std::move(burst));
}

storage::TrialRecord Contestant::end_trial() {
    // Events are kept for this many trials, which bounds the file's size.
    constexpr int kSampledTrials = 16;
    trial_.peak_bytes = worker_->ask({{"request", "memory"}}).value("peak_bytes", int64_t{0});
    end_worker();
    storage::TrialRecord record{build_.name, trial_};
    if (!profiled_runs_.empty() && trial_.number < kSampledTrials) {
        std::ranges::sort(profiled_runs_, {}, &ProfiledRun::latency_ns);
        for (const ProfiledRun& run :
             {profiled_runs_[(profiled_runs_.size() - 1) / 2], profiled_runs_.back()}) {
            record.events[run.run] = run.events;
        }
    }
    return record;
}

}  // namespace opscope::profiler

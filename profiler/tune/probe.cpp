#include "profiler/tune/probe.h"

#include <algorithm>

#include "engine/core/options.h"
#include "profiler/request/runtimes.h"
#include "profiler/statistics/statistics.h"

namespace opscope::profiler {
namespace {

constexpr double kNsPerMs = 1e6;
constexpr double kQuartile = 0.25;  // others' load only ever adds to a time

}  // namespace

Probe::Probe(const RecordRequest& request, const Workload& workload, const BuildSpec& spec,
             const Json& calibration, const std::atomic<bool>& cancel)
    : request_(&request),
      workload_(&workload),
      cancel_(&cancel),
      load_(load_request(spec, workload.model, new_folder(workload.folder), request.seed)),
      worker_(worker_command(spec, request.program, workload.folder),
              engine::parse_options(spec.options).cpus, cancel,
              request.timeout_seconds.value_or(Worker::kUsualPatience)) {
    constexpr double kBurstMs = 30;
    constexpr double kMostRuns = 50;
    load_.update(
        {{"inputs", workload.input_files}, {"keep_weights", true}, {"calibration", calibration}});
    worker_.ask(load_);
    runs_ = static_cast<int>(std::clamp(kBurstMs / latency_ms(), 1.0, kMostRuns));
}

Json Probe::outputs(const Json& inputs, const fs::path& folder) {
    is_fed_ = false;
    worker_.ask({{"request", "feed"}, {"inputs", inputs}});
    worker_.ask({{"request", "run"}, {"count", 1}, {"profile", false}});
    return worker_.ask({{"request", "outputs"}, {"folder", folder.string()}}).at("outputs");
}

// Its first run only warms the caches.
Json Probe::burst(bool profiled) {
    if (!std::exchange(is_fed_, true)) {
        worker_.ask({{"request", "feed"}, {"inputs", workload_->input_files}});
    }
    return worker_.ask({{"request", "run"},
                        {"count", profiled ? 4 * runs_ + 1 : runs_ + 1},
                        {"profile", profiled}});
}

double Probe::latency_ms() {
    const std::vector<double> latencies = burst(false).at("latency_ns");
    return quantile({latencies.begin() + 1, latencies.end()}, kQuartile) / kNsPerMs;
}

double Probe::ratio_to(Probe& other) {
    std::vector<double> ratios(runs_ == 1 ? 3 : 7);
    for (double& ratio : ratios) {
        const double theirs = other.latency_ms();
        ratio = latency_ms() / theirs;
    }
    return median(ratios);
}

std::vector<OperatorTime> Probe::operator_times(double total_ms) {
    Json question{{"request", "describe"}};
    if (worker_.needs_nodes()) {
        question["nodes"] = Worker({request_->program.string(), "worker"}, {}, *cancel_)
                                .ask({{"request", "nodes"}, {"model", load_.at("model")}})
                                .at("nodes");
    }
    burst(false);
    const Json described = worker_.ask(question);
    const std::vector<storage::SourceNode> nodes = described.value("nodes", question["nodes"]);
    const std::vector<storage::Operator> operators = described.at("operators");
    std::vector<std::vector<double>> samples(operators.size());
    const std::vector<std::vector<int64_t>> runs = burst(true).at("events");
    for (const std::vector<int64_t>& events : std::span(runs).subspan(1)) {
        std::ranges::for_each(samples, [](std::vector<double>& own) { own.push_back(0); });
        for (size_t i = 0; i + 2 < events.size(); i += 3) {
            samples.at(events[i]).back() += static_cast<double>(events[i + 2]) / kNsPerMs;
        }
    }
    std::vector<OperatorTime> times(operators.size());
    double sum = 0;
    for (size_t op = 0; op < operators.size(); ++op) {
        is_emulated_ =
            is_emulated_ || operators[op].implementation.find(":emulated") != std::string::npos;
        sum += times[op].ms = quantile(samples[op], kQuartile);
        for (const int node : operators[op].nodes) {
            times[op].nodes.push_back(nodes.at(node).name.empty() ? fmt::format("#{}", node)
                                                                  : nodes[node].name);
        }
    }
    for (OperatorTime& time : times) {
        time.ms *= sum > 0 ? total_ms / sum : 0;
    }
    return times;
}

}  // namespace opscope::profiler

#include "profiler/statistics/timings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profiler/statistics/interference.h"
#include "storage/traces/import.h"

namespace opscope::profiler {
namespace {

constexpr double kNsPerMs = 1e6;

// A coarse clock can read zero, which has no logarithm.
double log_time(double ns) {
    return std::log(std::max(ns, 1.0));
}

double median_latency(const storage::Burst& burst) {
    return median({burst.latency_ns.begin(), burst.latency_ns.end()});
}

double mean_latency(const storage::Burst& burst) {
    return std::accumulate(burst.latency_ns.begin(), burst.latency_ns.end(), 0.0) /
           static_cast<double>(burst.latency_ns.size());
}

struct Average {
    std::vector<double> times;
    std::vector<double> weights;  // which add up to 1
    double mean = 0;
};

// A stretch of a trace weighs as much as its iterations, and each file as much as any other.
Average average_of(const storage::Build& build, const Measure& measure) {
    Average average;
    double all = 0;
    for (const storage::Trial& trial : build.trials) {
        for (const storage::Burst& burst : trial.bursts) {
            if (const auto time = measure(burst)) {
                average.times.push_back(*time);
                all += average.weights.emplace_back(
                    is_pooled(build) ? 1 : static_cast<double>(burst.latency_ns.size()));
            }
        }
    }
    for (size_t i = 0; i < average.times.size(); ++i) {
        average.weights[i] /= all;
        average.mean += average.weights[i] * average.times[i];
    }
    return average;
}

std::optional<double> median_of(const storage::Build& build, int64_t storage::Trial::* field,
                                double unit) {
    std::vector<double> values;
    for (const storage::Trial& trial : build.trials) {
        if (trial.*field > 0) {
            values.push_back(static_cast<double>(trial.*field) / unit);
        }
    }
    return values.empty() ? std::nullopt : std::optional(median(values));
}

// Each profiled burst is set against the unprofiled one just before it.
std::optional<double> overhead_of(const storage::Build& build) {
    std::vector<double> logs;
    for (const storage::Trial& trial : build.trials) {
        for (size_t i = 1; i < trial.bursts.size(); ++i) {
            if (trial.bursts[i].profiled && !trial.bursts[i - 1].profiled) {
                logs.push_back(log_time(median_latency(trial.bursts[i])) -
                               log_time(median_latency(trial.bursts[i - 1])));
            }
        }
    }
    return logs.empty() ? std::nullopt : std::optional(std::exp(median(logs)));
}

}  // namespace

bool is_averaged(const storage::Build& build) {
    return is_imported(build) || is_pooled(build);
}

Design design_of(const storage::Build& build) {
    if (is_pooled(build)) {
        return Design::Files;
    }
    return build.figures.contains(kSequentialFigure) ? Design::Sequential : Design::TwoStage;
}

bool is_counted(const storage::Build& build, const storage::Burst& burst) {
    return !burst.profiled || is_imported(build) || build.figures.contains(kCountedFigure);
}

Measure latency_measure(const storage::Build& build) {
    if (is_imported(build)) {
        return mean_latency;
    }
    // A pool's trial has one burst of each kind, and stands for one file.
    return [all = !is_pooled(build) &&
                  is_counted(build, {.profiled = true})](const storage::Burst& burst) {
        return all || !burst.profiled ? std::optional(median_latency(burst)) : std::nullopt;
    };
}

Measure operators_of(std::vector<int> ids) {
    return [ids = std::move(ids)](const storage::Burst& burst) -> std::optional<double> {
        if (!burst.profiled) {
            return std::nullopt;
        }
        double sum = 0;
        for (const int id : ids) {
            sum += static_cast<double>(burst.operator_ns[id]);
        }
        return sum;
    };
}

std::vector<double> trial_log_times(const storage::Build& build, const Measure& measure) {
    std::vector<double> result;
    for (const storage::Trial& trial : build.trials) {
        std::vector<Reading> logs;
        for (const storage::Burst& burst : trial.bursts) {
            if (const auto time = measure(burst)) {
                logs.push_back({log_time(*time), disturbance_of(burst)});
            }
        }
        if (!logs.empty()) {
            result.push_back(undisturbed_median(logs));
        }
    }
    return result;
}

TrialLogs trial_log_ratios(const storage::Build& baseline, const Measure& of_baseline,
                           const storage::Build& candidate, const Measure& of_candidate) {
    std::vector<double> result;
    for (const storage::Trial& trial : baseline.trials) {
        const auto other =
            std::ranges::find(candidate.trials, trial.number, &storage::Trial::number);
        if (other == candidate.trials.end()) {
            continue;
        }
        std::vector<Reading> logs;
        for (size_t i = 0; i < std::min(trial.bursts.size(), other->bursts.size()); ++i) {
            const auto before = of_baseline(trial.bursts[i]);
            const auto after = of_candidate(other->bursts[i]);
            if (before && after) {
                logs.push_back(
                    {log_time(*after) - log_time(*before),
                     std::max(disturbance_of(trial.bursts[i]), disturbance_of(other->bursts[i]))});
            }
        }
        if (!logs.empty()) {
            result.push_back(undisturbed_median(logs));
        }
    }
    return trimmed({result, design_of(baseline)});
}

Estimate latency_change(const storage::Build& baseline, const storage::Build& candidate) {
    return estimate_paired(trial_log_ratios(baseline, latency_measure(baseline), candidate,
                                            latency_measure(candidate)));
}

TrialLogs trial_logs(const storage::Build& build, const Measure& measure) {
    if (!is_averaged(build)) {
        return trimmed({trial_log_times(build, measure), design_of(build)});
    }
    const auto [times, weights, mean] = average_of(build, measure);
    TrialLogs sample{.design = design_of(build)};
    for (size_t i = 0; i < times.size(); ++i) {
        const double deviation = (times[i] - mean) / std::max(mean, 1.0);
        sample.logs.push_back(log_time(mean) +
                              static_cast<double>(times.size()) * weights[i] * deviation);
    }
    return sample;
}

std::optional<double> typical_ms(const storage::Build& build, const Measure& measure) {
    if (is_averaged(build)) {
        const Average average = average_of(build, measure);
        return average.times.empty() ? std::nullopt : std::optional(average.mean / kNsPerMs);
    }
    const std::vector<double> logs = trial_log_times(build, measure);
    return logs.empty() ? std::nullopt : std::optional(std::exp(median(logs)) / kNsPerMs);
}

std::optional<storage::SampledRun> sampled_run(const storage::Build& build, bool slowest) {
    if (build.sampled_runs.empty()) {
        return std::nullopt;
    }
    if (slowest) {
        return std::ranges::max(build.sampled_runs, {}, &storage::SampledRun::latency_ns);
    }
    const std::vector<double> logs = trial_log_times(build, [](const storage::Burst& burst) {
        return burst.profiled ? std::optional(median_latency(burst)) : std::nullopt;
    });
    const double typical = logs.empty() ? 0 : std::exp(median(logs));
    return std::ranges::min(build.sampled_runs, {}, [&](const storage::SampledRun& run) {
        return std::abs(static_cast<double>(run.latency_ns) - typical);
    });
}

std::vector<double> log_prepare_times(const storage::Build& build, const std::string& occasion) {
    std::vector<double> logs;
    for (const storage::Trial& trial : build.trials) {
        if (trial.prepare_ns.contains(occasion)) {
            logs.push_back(log_time(static_cast<double>(trial.prepare_ns.at(occasion))));
        }
    }
    return logs;
}

double samples_per_s(const storage::Case& model_case, double ms) {
    const bool batched = !model_case.inputs.empty() && model_case.inputs[0].shape.size() > 1;
    return static_cast<double>(batched ? model_case.inputs[0].shape[0] : 1) * 1000 / ms;
}

Summary summarize(const storage::Case& model_case, const storage::Build& build) {
    std::vector<double> latencies;
    for (const storage::Trial& trial : build.trials) {
        for (const storage::Burst& burst : trial.bursts) {
            if (is_counted(build, burst)) {
                std::ranges::transform(
                    burst.latency_ns, std::back_inserter(latencies),
                    [](int64_t ns) { return static_cast<double>(ns) / kNsPerMs; });
            }
        }
    }
    // A percentile needs enough runs for one of them to lie beyond it.
    const auto percentile = [&](double q, size_t least) {
        return latencies.size() < least ? std::nullopt : std::optional(quantile(latencies, q));
    };
    Summary summary{.trials = static_cast<int>(build.trials.size()),
                    .runs = static_cast<int>(latencies.size()),
                    .p50_ms = percentile(0.5, 1),
                    .p90_ms = percentile(0.9, 10),
                    .p99_ms = percentile(0.99, 100),
                    .profiling_overhead = overhead_of(build),
                    .load_ms = median_of(build, &storage::Trial::load_ns, kNsPerMs),
                    .first_run_ms = median_of(build, &storage::Trial::first_run_ns, kNsPerMs)};
    summary.typical_ms =
        is_averaged(build) ? typical_ms(build, latency_measure(build)) : summary.p50_ms;
    if (is_averaged(build)) {
        summary.mean_ms = summary.typical_ms;
    } else if (!latencies.empty()) {
        summary.mean_ms = std::reduce(latencies.begin(), latencies.end()) / summary.runs;
    }
    if (const auto peak = median_of(build, &storage::Trial::peak_bytes, 1)) {
        summary.peak_bytes = std::llround(*peak);
    }
    for (const char* occasion : {"first size", "new size", "seen size"}) {
        if (const std::vector<double> logs = log_prepare_times(build, occasion); !logs.empty()) {
            summary.prepare_ms[occasion] = std::exp(median(logs)) / kNsPerMs;
        }
    }
    if (summary.typical_ms > 0.0) {
        summary.samples_per_s = samples_per_s(model_case, *summary.typical_ms);
    }
    return summary;
}

}  // namespace opscope::profiler

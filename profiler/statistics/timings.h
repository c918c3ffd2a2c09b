// Reduces a build's runs to one figure for each trial, and to a summary.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// A time in nanoseconds from a burst, or nothing if the burst is of the wrong kind.
using Measure = std::function<std::optional<double>(const storage::Burst&)>;

/// The median latency of an unprofiled burst.
std::optional<double> latency_of(const storage::Burst& burst);

/// That, or for an imported trace, which has no other runs, the latency of a profiled burst.
Measure latency_measure(const storage::Build& build);

/// The summed time of these operators in a profiled burst.
Measure operators_of(std::vector<int> ids);

/// For each trial, the logarithm of the median over its bursts.
std::vector<double> trial_log_times(const storage::Build& build, const Measure& measure);

/// For each trial of both builds, the median over its rounds of log(candidate / baseline).
std::vector<double> trial_log_ratios(const storage::Build& baseline, const Measure& of_baseline,
                                     const storage::Build& candidate, const Measure& of_candidate);

/// The median over the trials. Nothing without trials.
std::optional<double> typical_ms(const storage::Build& build, const Measure& measure);

/// How many trials the pilot asks for: the most that any pair of the builds needs.
int planned_trials(const std::vector<const storage::Build*>& builds, double tolerance);

/// Of the runs whose events were kept, the one nearest to the median profiled run, or the slowest.
std::optional<storage::SampledRun> sampled_run(const storage::Build& build, bool slowest);

/// For each trial that met the occasion, the logarithm of the nanoseconds that preparing took.
std::vector<double> log_prepare_times(const storage::Build& build, const std::string& occasion);

struct Summary {
    int trials = 0;
    int runs = 0;  ///< unprofiled, as are the percentiles, except in a trace
    std::optional<double> p50_ms;
    std::optional<double> p90_ms;
    std::optional<double> p99_ms;
    std::optional<double> samples_per_s;
    std::optional<int64_t> peak_bytes;
    std::optional<double> profiling_overhead;
    std::optional<double> load_ms;
    std::optional<double> first_run_ms;
    std::map<std::string, double> prepare_ms;  ///< by occasion
};

Summary summarize(const storage::Case& model_case, const storage::Build& build);

}  // namespace opscope::profiler

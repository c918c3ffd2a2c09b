// Reduces a build's runs to one figure for each trial, and to a summary.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

/// The figure of a build whose trials each stand for a whole file. No saved profile has it.
inline constexpr const char* kPooledFigure = "processes";

/// The figure of a build whose trials were ended by the rule of stopping.h.
inline constexpr const char* kSequentialFigure = "sequential";
/// That of a build whose profiling costs so little that profiled runs count toward its latency.
inline constexpr const char* kCountedFigure = "profiled_counted";

Design design_of(const storage::Build& build);

inline bool is_pooled(const storage::Build& build) {
    return build.figures.contains(kPooledFigure);
}

/// Whether the build's times are means. A trace's iterations may differ by design, as when an
/// optimiser runs in every fourth, and a median would drop that work.
bool is_averaged(const storage::Build& build);

/// A time in nanoseconds from a burst, or nothing if the burst is of the wrong kind.
using Measure = std::function<std::optional<double>(const storage::Burst&)>;

/// Whether the burst's runs enter the build's latency.
bool is_counted(const storage::Build& build, const storage::Burst& burst);

/// The median latency of such a burst, or for an imported trace its mean.
Measure latency_measure(const storage::Build& build);

/// The summed time of these operators in a profiled burst.
Measure operators_of(std::vector<int> ids);

/// For each trial, the logarithm of the median over its least disturbed bursts.
std::vector<double> trial_log_times(const storage::Build& build, const Measure& measure);

/// For each trial of both builds, the median of log(candidate / baseline) over its least
/// disturbed rounds. They are `trimmed`.
TrialLogs trial_log_ratios(const storage::Build& baseline, const Measure& of_baseline,
                           const storage::Build& candidate, const Measure& of_candidate);

/// Of two builds of one recording. It has no verdict yet.
Estimate latency_change(const storage::Build& baseline, const storage::Build& candidate);

/// The trials as one side of an unpaired comparison, `trimmed`. For a build that `is_averaged`,
/// their mean is the logarithm of the mean time, and each deviates by its share in that mean's
/// error.
TrialLogs trial_logs(const storage::Build& build, const Measure& measure);

/// The median over the trials, or the mean of a build that `is_averaged`. Nothing without trials.
std::optional<double> typical_ms(const storage::Build& build, const Measure& measure);

/// Of the runs whose events were kept, the one nearest to the median profiled run, or the slowest.
std::optional<storage::SampledRun> sampled_run(const storage::Build& build, bool slowest);

/// For each trial that met the occasion, the logarithm of the nanoseconds that preparing took.
std::vector<double> log_prepare_times(const storage::Build& build, const std::string& occasion);

struct Summary {
    int trials = 0;
    int runs = 0;  ///< those that count, as for the mean and the percentiles
    /// What a ratio applies to: the median, or the mean of a build that `is_averaged`.
    std::optional<double> typical_ms;
    std::optional<double> mean_ms;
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

/// The first axis of the first input is taken for the batch.
double samples_per_s(const storage::Case& model_case, double ms);

Summary summarize(const storage::Case& model_case, const storage::Build& build);

}  // namespace opscope::profiler

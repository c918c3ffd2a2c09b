// From the times of trials to intervals and verdicts. docs/method.md gives the reasons.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace opscope::profiler {

/// The trials that fix the final count, and the fewest that can give a verdict.
inline constexpr int kPilotTrials = 8;

/// Half of a 95% interval, in standard errors that are known.
inline constexpr double kNormalCritical = 1.959963984540054;

enum class Verdict : uint8_t { Undecided, Same, Slower, Faster, Added, Removed };

std::string_view name_of(Verdict verdict);

inline bool is_change(Verdict verdict) {
    return verdict != Verdict::Undecided && verdict != Verdict::Same;
}

struct Interval {
    double low = 1;
    double high = 1;
};

/// Candidate time over baseline time.
struct Estimate {
    std::optional<double> ratio;
    std::optional<Interval> interval;  ///< 95%; none from a single trial
    double p_value = 1;
    int trials = 0;
    Verdict verdict = Verdict::Undecided;
    bool enough_trials = false;  ///< for a verdict
    double error = 0;            ///< the standard error of the ratio's logarithm
    double freedom = 1;          ///< its degrees of freedom
};

/// One side of an unpaired comparison.
struct TrialLogs {
    std::vector<double> logs;  ///< of each trial's time
    /// Whether each trial is a file of its own, and so independent even of the machine's drift.
    bool of_files = false;
};

/// Interpolates between order statistics. There must be at least one value.
double quantile(std::vector<double> values, double q);
inline double median(std::vector<double> values) {
    return quantile(std::move(values), 0.5);
}

/// From one log-ratio for each trial, in the order of recording.
Estimate estimate_paired(std::span<const double> log_ratios);

/// Welch's interval, from the log-times of the trials of two separate recordings. `drift` is
/// the share by which 95% of unchanged pairs differ, for causes that their trials do not show.
Estimate estimate_unpaired(const TrialLogs& baseline, const TrialLogs& candidate, double drift);

/// The p-value against the claim that the ratio is at most `limit`. As for an interval, it counts
/// both tails, so it is under 5% just where the whole interval lies beyond the limit.
double p_value_beyond(const Estimate& estimate, double limit);

/// The geometric mean of several cases' ratios, from the log-ratios of each, which must not be
/// empty. Its interval is that of measuring these very cases, and says nothing of others.
Estimate estimate_geometric_mean(std::span<const std::vector<double>> cases);

/// Stein's rule: how many trials give a half-width of half the tolerance, going by the pilot.
int trials_needed(std::span<const double> pilot, double tolerance);

/// Holm's procedure: which of the tests reject, with a 5% chance of any false rejection.
std::vector<bool> holm_rejections(std::span<const double> p_values);

/// `significant` says whether the change stands out from noise, after any correction.
Verdict judge(const Estimate& estimate, double tolerance, bool significant);

}  // namespace opscope::profiler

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
};

/// Interpolates between order statistics. There must be at least one value.
double quantile(std::vector<double> values, double q);
inline double median(std::vector<double> values) {
    return quantile(std::move(values), 0.5);
}

/// From one log-ratio for each trial, in the order of recording.
Estimate estimate_paired(std::span<const double> log_ratios);

/// Welch's interval, from the log-times of the trials of two separate recordings.
Estimate estimate_unpaired(std::span<const double> baseline, std::span<const double> candidate);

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

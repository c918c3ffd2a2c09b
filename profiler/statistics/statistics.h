// From the times of trials to intervals and verdicts. docs/method.md gives the reasons.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace opscope::profiler {

/// The fewest trials that can give a verdict.
inline constexpr int kLeastTrials = 8;

/// The chance that an interval misses the truth.
inline constexpr double kLevel = 0.05;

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

/// How the number of trials came about, which their interval must allow for.
enum class Design : uint8_t {
    Fixed,
    Files,     ///< fixed, and each trial is a file, and so independent even of the machine's drift
    TwoStage,  ///< by the spread of the first eight, as in profiles up to format 4
    Sequential,  ///< by the rule of stopping.h
};

/// The logarithm of a time, or of a ratio, for each trial in the order of recording.
struct TrialLogs {
    std::vector<double> logs;
    Design design = Design::Fixed;
};

/// If the design is sequential, the values are replaced by others whose mean is the trimmed mean of
/// the given ones, and whose variance is Yuen's for it. So sums of trials stay linear.
TrialLogs trimmed(TrialLogs sample);

/// Interpolates between order statistics. There must be at least one value.
double quantile(std::vector<double> values, double q);
inline double median(std::vector<double> values) {
    return quantile(std::move(values), 0.5);
}

Estimate estimate_paired(const TrialLogs& log_ratios);

/// The same estimate, with an interval that misses the truth with this chance.
Estimate at_level(Estimate estimate, double level);

/// Welch's interval, from the log-times of the trials of two separate recordings. `drift` is
/// the share by which 95% of unchanged pairs differ, for causes that their trials do not show.
Estimate estimate_unpaired(const TrialLogs& baseline, const TrialLogs& candidate, double drift);

/// The p-value against the claim that the ratio is at most `limit`. As for an interval, it counts
/// both tails, so it is under 5% just where the whole interval lies beyond the limit.
double p_value_beyond(const Estimate& estimate, double limit);

/// The geometric mean of several cases' ratios, from the log-ratios of each, which must not be
/// empty. Its interval is that of measuring these very cases, and says nothing of others.
Estimate estimate_geometric_mean(std::span<const TrialLogs> cases);

/// Holm's procedure: which of the tests reject, with this chance of any false rejection.
std::vector<bool> holm_rejections(std::span<const double> p_values, double level = kLevel);

/// `significant` says whether the change stands out from noise, after any correction.
Verdict judge(const Estimate& estimate, double tolerance, bool significant);

}  // namespace opscope::profiler

#include "profiler/statistics/statistics.h"

#include <algorithm>
#include <array>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace opscope::profiler {
namespace {

constexpr double kLevel = 0.05;

double mean(std::span<const double> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance(std::span<const double> values) {
    const double centre = mean(values);
    double squares = 0;
    for (const double value : values) {
        squares += (value - centre) * (value - centre);
    }
    return squares / static_cast<double>(values.size() - 1);
}

// The variance of the mean. A pilot that happens to be quiet both ends the recording early and
// weighs heavily in the variance, so the plain t interval would cover only 93% at worst. With the
// pilot's variance as a floor, a loud pilot makes up for that, as it does in Stein's own interval.
double squared_error(std::span<const double> values) {
    const auto pilot = values.first(std::min<size_t>(values.size(), kPilotTrials));
    return std::max(variance(values), variance(pilot)) / static_cast<double>(values.size());
}

double critical_value(double freedom) {
    return boost::math::quantile(boost::math::students_t(freedom), 1 - kLevel / 2);
}

double both_tails(double distance, const Estimate& estimate) {
    if (estimate.error == 0) {
        return distance == 0 ? 1 : 0;
    }
    return 2 * cdf(boost::math::students_t(estimate.freedom), -std::abs(distance) / estimate.error);
}

void add_interval(Estimate& estimate, double centre, double error, double freedom) {
    const double half = critical_value(freedom) * error;
    estimate.interval = {std::exp(centre - half), std::exp(centre + half)};
    estimate.error = error;
    estimate.freedom = freedom;
    estimate.p_value = both_tails(centre, estimate);
}

}  // namespace

std::string_view name_of(Verdict verdict) {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"undecided", "same", "slower", "faster", "added", "removed"});
    return kNames[static_cast<size_t>(verdict)];
}

double quantile(std::vector<double> values, double q) {
    std::ranges::sort(values);
    const double position = q * static_cast<double>(values.size() - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                     position - static_cast<double>(below));
}

Estimate estimate_paired(std::span<const double> log_ratios) {
    Estimate estimate{.trials = static_cast<int>(log_ratios.size())};
    estimate.enough_trials = estimate.trials >= kPilotTrials;
    if (estimate.trials > 0) {
        estimate.ratio = std::exp(mean(log_ratios));
    }
    if (estimate.trials > 1) {
        add_interval(estimate, mean(log_ratios), std::sqrt(squared_error(log_ratios)),
                     estimate.trials - 1);
    }
    return estimate;
}

Estimate estimate_unpaired(const TrialLogs& baseline, const TrialLogs& candidate, double drift) {
    Estimate estimate{
        .trials = static_cast<int>(std::min(baseline.logs.size(), candidate.logs.size())),
        .enough_trials = true};
    if (estimate.trials == 0) {
        return {};
    }
    const double centre = mean(candidate.logs) - mean(baseline.logs);
    estimate.ratio = std::exp(centre);
    if (estimate.trials == 1) {
        estimate.enough_trials = false;
        return estimate;
    }
    // The allowance is a variance that is taken as known, and so has no term in the spread.
    double sum = std::pow(std::log1p(drift) / kNormalCritical, 2);
    double spread = 0;
    for (const TrialLogs* side : {&baseline, &candidate}) {
        const auto count = static_cast<double>(side->logs.size());
        const double own =
            side->of_files ? variance(side->logs) / count : squared_error(side->logs);
        sum += own;
        spread += own * own / (count - 1);
        estimate.enough_trials &= side->of_files || count >= kPilotTrials;
    }
    constexpr double kAsGoodAsNormal = 1e6;
    add_interval(estimate, centre, std::sqrt(sum),
                 spread > 0 ? std::min(sum * sum / spread, kAsGoodAsNormal) : kAsGoodAsNormal);
    return estimate;
}

double p_value_beyond(const Estimate& estimate, double limit) {
    return estimate.interval && estimate.ratio > limit
               ? both_tails(std::log(*estimate.ratio / limit), estimate)
               : 1;
}

Estimate estimate_geometric_mean(std::span<const std::vector<double>> cases) {
    Estimate estimate;
    if (cases.empty()) {
        return estimate;
    }
    const auto count = static_cast<double>(cases.size());
    double centre = 0;
    estimate.trials = static_cast<int>(cases.front().size());
    for (const std::vector<double>& log_ratios : cases) {
        centre += mean(log_ratios) / count;
        estimate.trials = std::min(estimate.trials, static_cast<int>(log_ratios.size()));
    }
    estimate.ratio = std::exp(centre);
    estimate.enough_trials = estimate.trials >= kPilotTrials;
    if (estimate.trials > 1) {
        // The cases are independent, and Satterthwaite's rule gives their degrees of freedom.
        double sum = 0;
        double spread = 0;
        for (const std::vector<double>& log_ratios : cases) {
            const double own = squared_error(log_ratios);
            sum += own;
            spread += own * own / static_cast<double>(log_ratios.size() - 1);
        }
        add_interval(estimate, centre, std::sqrt(sum) / count, spread > 0 ? sum * sum / spread : 1);
    }
    return estimate;
}

int trials_needed(std::span<const double> pilot, double tolerance) {
    const double t = critical_value(static_cast<double>(pilot.size() - 1));
    const double half_width = std::log1p(tolerance / 2);
    const double needed = std::ceil(t * t * variance(pilot) / (half_width * half_width));
    return static_cast<int>(std::clamp(needed, double{kPilotTrials}, 1e6));
}

std::vector<bool> holm_rejections(std::span<const double> p_values) {
    std::vector<size_t> order(p_values.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
    std::vector<bool> rejected(p_values.size());
    size_t left = p_values.size();
    for (const size_t i : order) {
        if (p_values[i] > kLevel / static_cast<double>(left--)) {
            break;
        }
        rejected[i] = true;
    }
    return rejected;
}

Verdict judge(const Estimate& estimate, double tolerance, bool significant) {
    if (!estimate.ratio || !estimate.interval || !estimate.enough_trials) {
        return Verdict::Undecided;
    }
    // The band is symmetric in the logarithm, so that swapping the builds only mirrors a verdict.
    const double most = 1 + tolerance;
    if (significant && *estimate.ratio > most && estimate.interval->low > 1) {
        return Verdict::Slower;
    }
    if (significant && *estimate.ratio < 1 / most && estimate.interval->high < 1) {
        return Verdict::Faster;
    }
    const bool within = estimate.interval->low >= 1 / most && estimate.interval->high <= most;
    return within ? Verdict::Same : Verdict::Undecided;
}

}  // namespace opscope::profiler

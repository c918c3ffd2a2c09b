#include "profiler/statistics/statistics.h"

#include <algorithm>
#include <array>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace opscope::profiler {
namespace {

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

// At each end.
size_t count_trimmed(size_t trials) {
    return trials / 5;
}

// The variance of the mean. Trials that happen to agree both end a recording early and narrow its
// interval, so the plain variance would cover only 93% at worst.
double squared_error(const TrialLogs& sample) {
    const std::span values(sample.logs);
    const auto count = static_cast<double>(values.size());
    if (sample.design == Design::TwoStage) {
        const auto first = values.first(std::min<size_t>(values.size(), kLeastTrials));
        return std::max(variance(values), variance(first)) / count;
    }
    constexpr double kForStopping = 1.35;  // the least that gives 95% wherever the rule stops
    return variance(values) / count * (sample.design == Design::Sequential ? kForStopping : 1);
}

double freedom_of(const TrialLogs& sample) {
    const size_t count = sample.logs.size();
    return static_cast<double>(
        count - 1 - (sample.design == Design::Sequential ? 2 * count_trimmed(count) : 0));
}

double both_tails(double distance, const Estimate& estimate) {
    if (estimate.error == 0) {
        return distance == 0 ? 1 : 0;
    }
    return 2 * cdf(boost::math::students_t(estimate.freedom), -std::abs(distance) / estimate.error);
}

Interval interval_of(const Estimate& estimate, double centre, double level) {
    const double half =
        boost::math::quantile(boost::math::students_t(estimate.freedom), 1 - level / 2) *
        estimate.error;
    return {std::exp(centre - half), std::exp(centre + half)};
}

void add_interval(Estimate& estimate, double centre, double error, double freedom) {
    estimate.error = error;
    estimate.freedom = freedom;
    estimate.interval = interval_of(estimate, centre, kLevel);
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

TrialLogs trimmed(TrialLogs sample) {
    const size_t cut = count_trimmed(sample.logs.size());
    if (sample.design != Design::Sequential || cut == 0) {
        return sample;
    }
    std::vector<double> sorted = sample.logs;
    std::ranges::sort(sorted);
    const auto kept = std::span(sorted).subspan(cut, sorted.size() - 2 * cut);
    for (double& value : sample.logs) {
        value = std::clamp(value, kept.front(), kept.back());
    }
    const auto pairs = [](size_t count) { return static_cast<double>(count * (count - 1)); };
    const double scale = std::sqrt(pairs(sorted.size()) / pairs(kept.size()));
    const double centre = mean(kept);
    const double clamped_centre = mean(sample.logs);
    for (double& value : sample.logs) {
        value = centre + scale * (value - clamped_centre);
    }
    return sample;
}

Estimate estimate_paired(const TrialLogs& log_ratios) {
    Estimate estimate{.trials = static_cast<int>(log_ratios.logs.size())};
    estimate.enough_trials = estimate.trials >= kLeastTrials;
    if (estimate.trials > 0) {
        estimate.ratio = std::exp(mean(log_ratios.logs));
    }
    if (estimate.trials > 1) {
        add_interval(estimate, mean(log_ratios.logs), std::sqrt(squared_error(log_ratios)),
                     freedom_of(log_ratios));
    }
    return estimate;
}

Estimate at_level(Estimate estimate, double level) {
    if (estimate.ratio && estimate.interval) {
        estimate.interval = interval_of(estimate, std::log(*estimate.ratio), level);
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
        const double own = squared_error(*side);
        sum += own;
        spread += own * own / freedom_of(*side);
        estimate.enough_trials &=
            side->design == Design::Files || std::ssize(side->logs) >= kLeastTrials;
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

Estimate estimate_geometric_mean(std::span<const TrialLogs> cases) {
    Estimate estimate;
    if (cases.empty()) {
        return estimate;
    }
    const auto count = static_cast<double>(cases.size());
    double centre = 0;
    estimate.trials = static_cast<int>(cases.front().logs.size());
    for (const TrialLogs& log_ratios : cases) {
        centre += mean(log_ratios.logs) / count;
        estimate.trials = std::min(estimate.trials, static_cast<int>(log_ratios.logs.size()));
    }
    estimate.ratio = std::exp(centre);
    estimate.enough_trials = estimate.trials >= kLeastTrials;
    if (estimate.trials > 1) {
        // The cases are independent, and Satterthwaite's rule gives their degrees of freedom.
        double sum = 0;
        double spread = 0;
        for (const TrialLogs& log_ratios : cases) {
            const double own = squared_error(log_ratios);
            sum += own;
            spread += own * own / freedom_of(log_ratios);
        }
        add_interval(estimate, centre, std::sqrt(sum) / count, spread > 0 ? sum * sum / spread : 1);
    }
    return estimate;
}

std::vector<bool> holm_rejections(std::span<const double> p_values, double level) {
    std::vector<size_t> order(p_values.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
    std::vector<bool> rejected(p_values.size());
    size_t left = p_values.size();
    for (const size_t i : order) {
        if (p_values[i] > level / static_cast<double>(left--)) {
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

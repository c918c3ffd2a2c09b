#include "profiler/statistics/stopping.h"

#include <algorithm>
#include <cmath>

#include "profiler/statistics/rare_costs.h"
#include "profiler/statistics/timings.h"

namespace opscope::profiler {
namespace {

constexpr int next_look(int trials) {
    return trials + trials / 2;
}

constexpr int kLooks = [] {
    int looks = 0;
    for (int trials = kLeastTrials; trials <= kMostTrials; trials = next_look(trials)) {
        ++looks;
    }
    return looks;
}();

double half_width(const Interval& interval) {
    return std::log(interval.high / interval.low) / 2;
}

bool is_pair_settled(const storage::Build& baseline, const storage::Build& candidate,
                     double tolerance) {
    const Estimate median = latency_change(baseline, candidate);
    if (!is_settled(median, tolerance)) {
        return false;
    }
    // Rare stalls show first as a mean that strays from the median.
    constexpr double kStraying = 0.1;
    const Estimate mean = BuildPair{&baseline, &candidate, true}.mean();
    return std::abs(std::log(mean.ratio.value_or(1) / median.ratio.value_or(1))) < kStraying ||
           judge(at_level(mean, kLevel / kLooks), tolerance, true) != Verdict::Undecided;
}

}  // namespace

bool is_look(int trials) {
    int look = kLeastTrials;
    while (look < trials) {
        look = next_look(look);
    }
    return look == trials;
}

double useful_precision(double ratio, double tolerance) {
    const double edge = std::log1p(tolerance);
    const double size = std::max(std::abs(std::log(ratio)), edge);
    return std::max(std::sqrt(size * edge) / 2, size / 10);
}

bool is_settled(const Estimate& change, double tolerance) {
    const std::optional<Interval> strict = at_level(change, kLevel / kLooks).interval;
    if (!change.ratio || !change.interval || !strict || !change.enough_trials) {
        return false;
    }
    const auto holds = [&](double edge) { return strict->low <= edge && edge <= strict->high; };
    return !holds(1 + tolerance) && !holds(1 / (1 + tolerance)) &&
           half_width(*change.interval) <= useful_precision(*change.ratio, tolerance);
}

std::vector<bool> needs_more_trials(std::span<const storage::Build* const> builds,
                                    double tolerance) {
    std::vector<bool> open(builds.size());
    if (builds.size() == 1) {
        const Estimate time = estimate_paired(trial_logs(*builds[0], latency_measure(*builds[0])));
        open[0] = !time.interval || half_width(*time.interval) > useful_precision(1, tolerance);
    }
    for (size_t i = 0; i < builds.size(); ++i) {
        for (size_t j = 0; j < i; ++j) {
            if (!(open[i] && open[j]) && !is_pair_settled(*builds[j], *builds[i], tolerance)) {
                open[i] = open[j] = true;
            }
        }
    }
    return open;
}

// The truth is taken to be the estimate, but no nearer to an edge of the tolerance than half of it.
// At 70% of the distance that it must stay within, an interval decides four times in five.
std::optional<double> effort_to_decide(const Estimate& change, double tolerance) {
    if (change.verdict != Verdict::Undecided || !change.ratio || !change.interval ||
        !change.enough_trials) {
        return std::nullopt;
    }
    const double edge = std::log1p(tolerance);
    const double size = std::abs(std::log(*change.ratio));
    const double distance = size > edge ? size : std::max(edge - size, edge / 2);
    return std::max(std::pow(half_width(*change.interval) / (0.7 * distance), 2), 1.5);
}

}  // namespace opscope::profiler

#include "profiler/recording/schedule.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "profiler/statistics/stopping.h"

namespace opscope::profiler {
namespace {

BuildCosts sum_of(std::span<const BuildCosts> builds) {
    BuildCosts sum{.run_seconds = 1e-9};
    for (const BuildCosts& build : builds) {
        sum.startup_seconds += build.startup_seconds;
        sum.run_seconds += build.run_seconds;
        sum.profiling_seconds += build.profiling_seconds;
        sum.operators = std::max(sum.operators, build.operators);
    }
    return sum;
}

bool are_far_apart(std::span<const BuildCosts> builds) {
    std::vector<double> times(builds.size());
    std::ranges::transform(builds, times.begin(), &BuildCosts::run_seconds);
    std::ranges::sort(times);
    return times.size() > 1 && std::ranges::adjacent_find(times, [](double fast, double slow) {
                                   return slow < 1.4 * fast;
                               }) == times.end();
}

// A second instance is loaded in every other trial, or in each where that is cheap.
bool profiles_now(const BuildCosts& sum, const Outlook& outlook) {
    const int lacking = std::max(kLeastTrials - outlook.trials_done, kLeastTrials / 2);
    return outlook.trials_done % 2 == 0 ||
           sum.profiling_seconds * lacking < outlook.seconds_left / 5 ||
           sum.profiling_seconds < 0.1;
}

// Runs vary far more than instances do, so a trial runs for several times as long as it starts.
// Builds that differ much need few runs, and eight trials all the same.
std::optional<double> seconds_of_rounds(std::span<const BuildCosts> builds,
                                        const Outlook& outlook) {
    const BuildCosts sum = sum_of(builds);
    const double overhead = sum.startup_seconds + sum.profiling_seconds / 2;
    const double usual =
        outlook.may_stop_early && outlook.trials_done < kLeastTrials && are_far_apart(builds)
            ? overhead / 4
            : 6 * overhead;
    if (outlook.trials_done < kLeastTrials) {
        // Twice as many trials tell their own spread better, and let decided builds leave halfway.
        const int lacking = kLeastTrials - outlook.trials_done;
        const auto share = [&](int trials) { return outlook.seconds_left / trials - overhead; };
        const double wanted = std::max(share(lacking + kLeastTrials), 4 * overhead);
        return std::clamp(std::min(wanted, share(lacking)), 0.0, usual);
    }
    // The trials that are left share the time evenly, since a short one would be a noisy one.
    const double least = std::max(overhead, 4 * sum.run_seconds);
    const double trials =
        std::round(outlook.seconds_left / (overhead + std::max(usual, least)) + 0.25);
    const double seconds = outlook.seconds_left / std::max(trials, 1.0) - overhead;
    return seconds < least || outlook.trials_done >= kMostTrials ? std::nullopt
                                                                 : std::optional(seconds);
}

}  // namespace

std::optional<TrialShape> shape_trial(std::span<const BuildCosts> builds, const Outlook& outlook) {
    const std::optional<double> seconds = seconds_of_rounds(builds, outlook);
    if (!seconds) {
        return std::nullopt;
    }
    const BuildCosts sum = sum_of(builds);
    const double run = sum.run_seconds / static_cast<double>(builds.size());
    const auto operators = static_cast<double>(sum.operators + 1);
    // Refilling the caches is a large part of a short run.
    const bool warms_up =
        !outlook.may_count_first_runs ||
        std::ranges::min(builds, {}, &BuildCosts::run_seconds).run_seconds < 0.005;
    const int least_rounds = run < 0.002 ? 4 : 2;
    const double dropped = warms_up ? 1 : 0;

    // The shortest bursts pair best, but each costs a warm-up, and a row for each operator.
    const double wanted = std::max(warms_up ? 4.0 : 1.0, std::max(0.008, operators * 1e-5) / run);
    constexpr double kAlwaysAffordable = 0.02;
    const double affordable =
        std::floor(std::max(*seconds, kAlwaysAffordable) / sum.run_seconds / 4) - dropped;
    constexpr double kMostEventsInBurst = 100'000;
    const double most_runs = std::clamp(kMostEventsInBurst / operators, 1.0, 40.0);
    const double runs = std::clamp(std::min(std::ceil(wanted), affordable), 1.0, most_runs);

    constexpr double kMostRounds = 48;
    const double rounds = std::clamp<double>(*seconds / ((runs + dropped) * sum.run_seconds),
                                             least_rounds, kMostRounds);
    TrialShape shape{.least_rounds = least_rounds,
                     .most_rounds = 2 * static_cast<int>(std::ceil(rounds / 2)),
                     .seconds = *seconds,
                     .runs = static_cast<int>(runs),
                     .warms_up = warms_up};
    if (sum.profiling_seconds > 0) {
        const double profiled = std::min(std::max(runs, 2.0), most_runs);
        shape.profiled_runs = profiles_now(sum, outlook) ? static_cast<int>(profiled) : 0;
    }
    return shape;
}

double least_seconds(std::span<const BuildCosts> builds, Outlook outlook) {
    const BuildCosts sum = sum_of(builds);
    double seconds = 0;
    for (outlook.seconds_left = 0; const auto shape = shape_trial(builds, outlook);
         ++outlook.trials_done) {
        const int dropped = shape->warms_up ? 1 : 0;
        seconds +=
            sum.startup_seconds + shape->least_rounds * (shape->runs + dropped) * sum.run_seconds;
        if (shape->profiled_runs > 0) {
            seconds += sum.profiling_seconds + (*shape->profiled_runs + dropped) * sum.run_seconds;
        }
    }
    return seconds;
}

}  // namespace opscope::profiler

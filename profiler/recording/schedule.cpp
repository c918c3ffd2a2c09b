#include "profiler/recording/schedule.h"

#include <algorithm>
#include <cmath>

#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

TrialShape shape_trials(const TrialCosts& costs, double budget_seconds) {
    // Only more trials average out each worker's own bias, so the budget is cut into many. But a
    // trial should measure for as long as it takes to start, if the pilot can afford that.
    constexpr double kTrialsWanted = 24;
    const double measuring =
        std::max(budget_seconds / kTrialsWanted - costs.startup_seconds,
                 std::min(costs.startup_seconds,
                          budget_seconds / (kPilotTrials + 1) - costs.startup_seconds));

    // Short bursts cancel drift best, so rounds are added before bursts grow.
    constexpr double kMostPairs = 8;
    constexpr double kMostEventsInBurst = 100'000;
    const double run_seconds = std::max(costs.run_seconds, 1e-9);
    const double most_runs =
        std::clamp(kMostEventsInBurst / static_cast<double>(costs.most_operators + 1), 1.0, 40.0);
    const double runs = std::clamp(
        std::floor(std::max(measuring / kMostPairs, costs.burst_seconds / 2) / (2 * run_seconds)) -
            1,
        1.0, most_runs);
    // A run of a second averages out the short disturbances that a second pair guards against.
    const double least_pairs = run_seconds < 1 ? 2 : 1;
    const double pairs = std::clamp(
        measuring / (2 * (runs + 1) * run_seconds + costs.burst_seconds), least_pairs, kMostPairs);
    return {2 * static_cast<int>(pairs), static_cast<int>(runs)};
}

int affordable_trials(int needed, double pilot_seconds, double budget_seconds) {
    constexpr double kMostTrials = 1000;
    const double affordable = std::floor(budget_seconds / pilot_seconds * kPilotTrials);
    return std::min(needed,
                    static_cast<int>(std::clamp(affordable, double{kPilotTrials}, kMostTrials)));
}

}  // namespace opscope::profiler

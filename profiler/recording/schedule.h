// How long trials are, and how many there will be.
#pragma once

#include <cstddef>

namespace opscope::profiler {

/// What a trial costs, summed over the builds.
struct TrialCosts {
    double startup_seconds = 0;
    double run_seconds = 0;
    size_t most_operators = 0;
    double burst_seconds = 0;  ///< before the first run of a profiled burst
};

struct TrialShape {
    int rounds = 0;  ///< unprofiled and profiled by turns
    int runs = 0;    ///< that a burst keeps
};

/// Fixed before the first trial, from the rehearsal alone.
TrialShape shape_trials(const TrialCosts& costs, double budget_seconds);

/// The final count: what the pilot `needed`, as far as the rest of the budget pays for it.
int affordable_trials(int needed, double pilot_seconds, double budget_seconds);

}  // namespace opscope::profiler

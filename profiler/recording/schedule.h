// How a case's time is cut into trials, rounds and bursts. docs/method.md gives the reasons.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace opscope::profiler {

struct BuildCosts {
    double startup_seconds = 0;  ///< what each trial spends outside its rounds
    double run_seconds = 0;
    double profiling_seconds = 0;  ///< for a second instance, if profiled runs take one
    size_t operators = 0;
};

struct Outlook {
    int trials_done = 0;
    double seconds_left = 0;
    bool may_count_first_runs = false;
    bool may_stop_early = true;
};

struct TrialShape {
    int least_rounds = 0;
    int most_rounds = 0;  ///< both are even
    double seconds = 0;   ///< after which no more rounds begin, beyond the least
    int runs = 0;         ///< that a burst keeps
    bool warms_up = true;
    /// Where a build profiles in a second instance: the runs of one last, profiled round, or 0.
    std::optional<int> profiled_runs;
};

/// For the builds that go on. None if enough trials are done, and the time is too short for more.
std::optional<TrialShape> shape_trial(std::span<const BuildCosts> builds, const Outlook& outlook);

/// What the trials that a verdict still lacks take at the least.
double least_seconds(std::span<const BuildCosts> builds, Outlook outlook);

}  // namespace opscope::profiler

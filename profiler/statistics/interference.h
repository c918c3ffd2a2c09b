// Which bursts other work on the machine disturbed, and how to read a trial without them.
#pragma once

#include <span>

#include "storage/profile.h"

namespace opscope::profiler {

/// The part of a whole request's wait that may lie in the burst's runs. Threads that wake on one
/// CPU wait for each other before those, so the delay outside them is taken off. A profiler's own
/// work hides that delay, so a profiled burst gets its share by time.
int64_t waited_in_runs(const storage::Burst& burst, int64_t request_ns, int warm_ups);

/// How long the burst waited for a processor, over its own time. It is 0 for what the starting and
/// stopping of a worker explains.
double disturbance_of(const storage::Burst& burst);

struct Reading {
    double value = 0;
    double disturbance = 0;
};

/// Of the readings that were not disturbed, or else of the quarter that was the least so. There
/// must be at least one.
double undisturbed_median(std::span<const Reading> readings);

/// Of the bursts of all the case's builds.
double disturbed_share(const storage::Case& model_case);
inline bool was_busy(const storage::Case& model_case) {
    return disturbed_share(model_case) > 0.25;
}

/// What a profiled run usually spent waiting, which may have landed on any one operator.
double usual_wait_ms(const storage::Build& build);

}  // namespace opscope::profiler

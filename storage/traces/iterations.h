// Finds the iterations of a trace, and groups them into trials.
#pragma once

#include <string>
#include <vector>

#include "storage/traces/trace.h"

namespace opscope::storage {

struct Iterations {
    std::vector<Window> windows;  ///< at least one, in order, and none inside another
    std::string source;           ///< how they were found, in a word or a name
    bool marked = false;       ///< whether ranges gave them, whose lengths are then the latencies
    int64_t first_run_ns = 0;  ///< a cold run that was set aside
    /// Threads that run iterations of their own at the same time. Their work is not counted.
    std::vector<bool> other_tracks;

    /// The iteration in which a moment lies, or -1.
    [[nodiscard]] int at(int64_t time_ns) const;

    /// Neighbours are alike, so a trial is a stretch of iterations: the first of trial `number`.
    [[nodiscard]] int first_of_trial(int number) const;
    [[nodiscard]] int trials() const;
};

Iterations find_iterations(Trace& trace);

}  // namespace opscope::storage

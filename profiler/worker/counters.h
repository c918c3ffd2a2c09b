// The kernel's performance counters, read between the steps of runs that are not timed.
#pragma once

#include <functional>
#include <span>

#include "storage/profile.h"

namespace opscope::profiler {

/// An event of perf_event_open.
struct Counter {
    const char* name = "";
    uint32_t type = 0;
    uint64_t config = 0;
};

/// Cycles, instructions and cache misses.
std::span<const Counter> hardware_counters();

/// Why this process cannot count them, or nothing if it can.
std::optional<std::string> why_not_countable(std::span<const Counter> counters);

/// For each step, the median count over a few runs, in user mode and summed over this process's
/// threads. A counter that is refused is left out.
std::vector<storage::Figures> count_steps(size_t steps, std::span<const Counter> counters,
                                          const std::function<void(size_t)>& run_step);

}  // namespace opscope::profiler

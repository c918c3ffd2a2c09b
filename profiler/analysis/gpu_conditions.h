// The state that a GPU was in over a build's trials.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "storage/profile.h"

namespace opscope::profiler {

/// Whatever NVML did not tell is empty.
struct GpuConditions {
    std::string name;
    int trials = 0;
    std::optional<double> lowest_sm_mhz;  ///< of the trials' means
    std::optional<double> highest_sm_mhz;
    std::optional<double> max_sm_mhz;  ///< that the card can reach
    std::optional<double> lowest_memory_mhz;
    std::optional<double> highest_celsius;
    int throttled_trials = 0;
    std::map<std::string, int> throttling;  ///< by reason, the trials in which it was seen
    int trials_timed_by_events = 0;
};

/// Nothing unless a trial was recorded on a GPU.
std::optional<GpuConditions> gpu_conditions_of(const storage::Build& build);

}  // namespace opscope::profiler

#include "profiler/analysis/gpu_conditions.h"

#include <algorithm>

namespace opscope::profiler {

std::optional<GpuConditions> gpu_conditions_of(const storage::Build& build) {
    constexpr std::string_view kThrottled = "gpu_throttled_";
    GpuConditions gpu{.name = build.versions.contains("gpu") ? build.versions.at("gpu") : ""};
    for (const storage::Trial& trial : build.trials) {
        bool on_gpu = false;
        bool throttled = false;
        for (const auto& entry : trial.figures) {
            const std::string& name = entry.first;
            const double value = entry.second;
            const auto keep = [&](std::optional<double>& kept, const char* of, const auto& pick) {
                kept = name == of ? pick(kept.value_or(value), value) : kept;
            };
            keep(gpu.lowest_sm_mhz, "gpu_sm_mhz", std::ranges::min);
            keep(gpu.highest_sm_mhz, "gpu_sm_mhz", std::ranges::max);
            keep(gpu.max_sm_mhz, "gpu_max_sm_mhz", std::ranges::max);
            keep(gpu.lowest_memory_mhz, "gpu_memory_mhz", std::ranges::min);
            keep(gpu.highest_celsius, "gpu_celsius", std::ranges::max);
            if (name.starts_with(kThrottled) && value > 0) {
                ++gpu.throttling[name.substr(kThrottled.size())];
                throttled = true;
            }
            gpu.trials_timed_by_events += name == "gpu_timed_by_events" && value > 0 ? 1 : 0;
            on_gpu = on_gpu || name.starts_with("gpu_");
        }
        gpu.trials += on_gpu ? 1 : 0;
        gpu.throttled_trials += throttled ? 1 : 0;
    }
    return gpu.trials > 0 ? std::optional(gpu) : std::nullopt;
}

}  // namespace opscope::profiler

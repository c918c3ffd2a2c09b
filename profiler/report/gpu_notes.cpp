#include "profiler/report/gpu_notes.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "profiler/analysis/gpu_conditions.h"

namespace opscope::profiler {
namespace {

std::string clock_sentence(const std::string& label, const GpuConditions& gpu, double lowest,
                           double highest) {
    std::string text = fmt::format("{} ran on {} at {:.0f}", label,
                                   gpu.name.empty() ? "a GPU" : split(gpu.name, ",")[0], lowest);
    text += highest - lowest >= 1 ? fmt::format(" to {:.0f} MHz", highest) : " MHz";
    text += gpu.max_sm_mhz ? fmt::format(", of at most {:.0f}", *gpu.max_sm_mhz) : "";
    text += gpu.highest_celsius ? fmt::format(", and up to {:.0f} °C", *gpu.highest_celsius) : "";
    return text + ".";
}

std::string throttling_sentence(const std::string& label, const GpuConditions& gpu) {
    static const std::map<std::string, std::string> words{{"hardware", "a hardware slowdown"},
                                                          {"power", "its power cap"},
                                                          {"setting", "a clock setting"},
                                                          {"sync", "another GPU's clock"},
                                                          {"thermal", "its temperature"}};
    std::vector<std::string> reasons;
    reasons.reserve(gpu.throttling.size());
    for (const auto& [reason, trials] : gpu.throttling) {
        reasons.push_back(words.contains(reason) ? words.at(reason) : reason);
    }
    return fmt::format(
        "In {} of the {} trials of {} the GPU was throttled by {}, so it may be faster elsewhere.",
        gpu.throttled_trials, gpu.trials, label, join(reasons, " and "));
}

}  // namespace

std::vector<std::string> gpu_notes(const Side& side) {
    std::vector<std::string> notes;
    const GpuConditions gpu = gpu_conditions_of(*side.build).value_or(GpuConditions{});
    if (gpu.lowest_sm_mhz && gpu.highest_sm_mhz) {
        notes.push_back(clock_sentence(side.label, gpu, *gpu.lowest_sm_mhz, *gpu.highest_sm_mhz));
    }
    if (gpu.throttled_trials > 0) {
        notes.push_back(throttling_sentence(side.label, gpu));
    }
    // If CUPTI failed from the start, the recording has a warning.
    const auto timing = side.build->versions.find("gpu timing");
    if (gpu.trials_timed_by_events > 0 && timing != side.build->versions.end() &&
        timing->second == "CUPTI") {
        notes.push_back(fmt::format(
            "CUPTI failed in {} of the {} trials of {}. Their operators were timed by CUDA events, "
            "which count the time for which the GPU waits for a launch.",
            gpu.trials_timed_by_events, gpu.trials, side.label));
    }
    return notes;
}

nlohmann::ordered_json gpu_json(const storage::Build& build) {
    using Object = nlohmann::ordered_json;
    const std::optional<GpuConditions> gpu = gpu_conditions_of(build);
    if (!gpu) {
        return nullptr;
    }
    const auto told = [](std::optional<double> value) { return value ? Object(*value) : Object(); };
    return {{"name", gpu->name},
            {"lowest_sm_mhz", told(gpu->lowest_sm_mhz)},
            {"highest_sm_mhz", told(gpu->highest_sm_mhz)},
            {"max_sm_mhz", told(gpu->max_sm_mhz)},
            {"lowest_memory_mhz", told(gpu->lowest_memory_mhz)},
            {"highest_celsius", told(gpu->highest_celsius)},
            {"throttled_trials", gpu->throttled_trials},
            {"throttling", gpu->throttling},
            {"trials_timed_by_events", gpu->trials_timed_by_events}};
}

}  // namespace opscope::profiler

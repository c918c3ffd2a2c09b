// The self-test behind `opscope info --check-gpu`.
#pragma once

#include <functional>
#include <string>

namespace opscope::profiler {

struct GpuCheck {
    std::string name;
    bool passed = false;
    std::string detail;  ///< what ran and how close it came, or why it failed
};

/// Small models against the CPU, and then CUPTI against CUDA events. Tells of each check as it
/// ends. Throws if the GPU cannot be used at all.
void check_gpu(const std::function<void(const GpuCheck&)>& tell);

}  // namespace opscope::profiler

// What a reader should know of a build that ran on a GPU.
#pragma once

#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// Its busy, idle and launch times, its memory, and any lost records. None for another build.
std::vector<std::string> gpu_notes(const Side& side);

}  // namespace opscope::profiler

// Where the time that is in no operator's row went: on a GPU, or in a trace.
#pragma once

#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// For a GPU also its memory, lost records and clocks. Empty for a recording on the CPU.
std::vector<std::string> time_notes(const Side& side);

}  // namespace opscope::profiler

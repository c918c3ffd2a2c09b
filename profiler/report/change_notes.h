// What stands beside a verdict on time: what would decide it, rare costs, and where it lies.
#pragma once

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

std::vector<std::string> change_notes(const Comparison& comparison);

}  // namespace opscope::profiler

// What stands beside a verdict on time: what would decide it, rare costs, and where it lies.
#pragma once

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// What limits the verdict: too few trials, a busy machine, a mean that disagrees.
std::vector<std::string> verdict_caveats(const Comparison& comparison);

/// Those, and then the detail.
std::vector<std::string> change_notes(const Comparison& comparison);

}  // namespace opscope::profiler

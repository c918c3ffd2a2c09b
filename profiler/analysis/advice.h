// Rules that find, in what a profile holds, time that a user could win back.
#pragma once

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

enum class AdviceRule : uint8_t {
    Conversions,  ///< added conversions cost more than their layers save
    LostFusion,
    Fallback,  ///< a naive, reference or emulated kernel
    OnCpu,     ///< in a build for a GPU
    Threads,   ///< more of them, and no faster
    LaunchBound,
    UnderRoof
};

/// As the JSON report spells it.
std::string_view name_of(AdviceRule rule);

struct Advice {
    AdviceRule rule = AdviceRule::Conversions;
    size_t side = 0;        ///< the build that it is about: 0 for the baseline, 1 for the candidate
    double ms = 0;          ///< at stake in each run
    std::vector<int> rows;  ///< positions in the comparison, the costliest first
    /// Build keys worth trying. An empty value takes the key away.
    storage::Properties remedy;
};

/// For both sides, or for a build `alone`. The most time at stake comes first.
std::vector<Advice> advice_for(const Comparison& comparison);

}  // namespace opscope::profiler

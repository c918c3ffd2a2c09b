// Lines up the operators of two builds through the source nodes that they stand for.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// How two source nodes were found to be the same, from the surest rule to the weakest.
enum class MatchRule : uint8_t { None, Source, Name, Tensor, Position, Module, Type };

std::string_view name_of(MatchRule rule);

/// Operators that do the same work. One side is empty for work that only one build does.
struct Match {
    std::vector<int> baseline;
    std::vector<int> candidate;
    MatchRule rule = MatchRule::None;  ///< the weakest that it rests on
};

/// Every operator of either build is in exactly one match. A conversion that both builds make is
/// a match of its own; one that only one of them makes goes with the operator that needs it.
std::vector<Match> match_operators(const storage::Build& baseline, const storage::Build& candidate);

}  // namespace opscope::profiler

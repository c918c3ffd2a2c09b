// Whether two builds took the same branches and turns, and found as many things in their data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// A node at which two builds part.
struct Divergence {
    enum class Kind : uint8_t { Branch, Turns, Size };

    std::string node;
    Kind kind = Kind::Branch;
    /// How often an If took its first branch in a run, a loop's turns, or a result's elements.
    double baseline = 0;
    double candidate = 0;
};

std::string_view name_of(Divergence::Kind kind);

/// Nodes are paired by their names, and in order where those repeat.
std::vector<Divergence> divergences(const storage::Build& baseline,
                                    const storage::Build& candidate);

}  // namespace opscope::profiler

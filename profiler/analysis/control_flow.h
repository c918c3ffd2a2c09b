// Whether two builds took the same branches and the same number of turns.
#pragma once

#include <string>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// An If or a loop at which two builds part.
struct Divergence {
    std::string node;
    bool is_loop = false;
    /// The turns of a loop in a run, or how often an If took its first branch.
    double baseline = 0;
    double candidate = 0;
};

/// Nodes are paired by their names, and in order where those repeat.
std::vector<Divergence> divergences(const storage::Build& baseline,
                                    const storage::Build& candidate);

}  // namespace opscope::profiler

// Pairs the nodes of two graphs that do the same work on tensors of the same shapes.
#pragma once

#include "engine/convert/differences.h"

namespace opscope::engine {

/// Who writes and who reads each value of a main graph. Constant nodes count as weights.
struct Wiring {
    explicit Wiring(const Graph& graph);

    std::vector<Tensor> constants;           ///< by value
    std::vector<int> writers;                ///< by value; -1 for inputs and constants
    std::vector<std::vector<int>> readers;   ///< by value
    std::vector<std::vector<ValueId>> read;  ///< by node: the inputs, and then what bodies capture
    std::vector<int> computing;              ///< the nodes that are no constants

    [[nodiscard]] int writer(ValueId value) const { return value == kAbsent ? -1 : writers[value]; }
};

/// For each node of the second, its partner in the first, or -1.
std::vector<int> pair_nodes(const ShapedGraph& first, const ShapedGraph& second);

}  // namespace opscope::engine

// What PyTorch's modules add to the matching of two models' nodes.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// The baseline's, and then the candidate's.
template <typename T>
using BothSides = std::array<std::vector<T>, 2>;

/// For each node, its phase and its module as both sides call it. Empty unless the two share
/// modules, and one knows that of every node.
BothSides<std::string> shared_modules(const storage::Build& baseline,
                                      const storage::Build& candidate);

/// The same for an operator of PyTorch and for its ONNX counterpart.
std::string common_type(const std::string& type);

/// A side, and a node of it.
using SideNode = std::pair<int, int>;

/// Pairs of nodes that belong in one row, though they found no twin: those that both sides have
/// left in one module. Where one side `is_export` of the other, it did no less work than that, so
/// what only one has left goes with a neighbour.
std::vector<std::pair<SideNode, SideNode>> joined_in_modules(
    const BothSides<storage::SourceNode>& nodes, const BothSides<bool>& has_twin, bool is_export);

}  // namespace opscope::profiler

// Brings an old ONNX graph to the first opset that has a scale for each channel, and bf16.
#pragma once

#include "engine/graph/graph.h"

namespace opscope::engine {

inline constexpr int kLeastWrittenOpset = 13;

/// `sources` have the shapes of a run. The nodes keep their order and their sources, and those
/// that are added have none. Throws for an opset before 7.
void raise_opset(Graph& graph, std::span<const SourceNode> sources);

}  // namespace opscope::engine

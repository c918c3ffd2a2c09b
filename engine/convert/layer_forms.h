// How each arithmetic is spelled in ONNX, so that other runtimes find their fast kernels for it.
// docs/tuning.md lists the forms.
#pragma once

#include <functional>

#include "engine/convert/layers.h"

namespace opscope::engine {

/// Null for a tensor that is not finite.
using RangeFinder = std::function<const Range*(ValueId, const Options&)>;

/// The nodes that are added are of opset 13 or the graph's, and are named after their layer and a
/// colon. Gives how many layers have each arithmetic.
std::map<std::string, int> write_layers(Graph& graph, std::span<const WeightedLayer> layers,
                                        const Options& options, const RangeFinder& range_of);

}  // namespace opscope::engine

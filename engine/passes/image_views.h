// Transpositions that only tell an image's channels-last memory by another shape.
#pragma once

#include "engine/core/options.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Makes views of those that move the channels of a convolution's result to the end, or bring them
/// back for one. It comes just before the layouts are chosen.
void view_transposed_images(Graph& graph, const Options& options);

}  // namespace opscope::engine

// Seeded values for a model's input that are valid: indices in range, and masks of ones.
#pragma once

#include "engine/graph/graph.h"

namespace opscope::engine {

/// A sequence gets three items of this shape.
NamedTensor seeded_value(const Graph& graph, const GraphInput& input, const Shape& shape,
                         uint64_t seed);

}  // namespace opscope::engine

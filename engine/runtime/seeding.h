// Seeded values for a model's input that are valid: indices in range, and masks of ones.
#pragma once

#include "engine/graph/graph.h"

namespace opscope::engine {

/// The rows of the smallest constant table that the input indexes, or 0 if there is none.
int64_t table_rows(const Graph& graph, const GraphInput& input);

/// A sequence gets three items of this shape.
NamedTensor seeded_value(const Graph& graph, const GraphInput& input, const Shape& shape,
                         uint64_t seed);

}  // namespace opscope::engine

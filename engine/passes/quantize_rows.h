// quant=dynamic: int8 products whose data gets a range for each row in each run.
#pragma once

#include "engine/passes/int8_layer.h"

namespace opscope::engine {

/// Of (depth, columns) weights. Nothing if they are not finite, or their sums too long for int32.
std::optional<Int8Layer> row_scaled_layer(const Tensor& weights, Options options);

/// Changes the Dense nodes that have that key.
void quantize_rows(Graph& graph, const Options& options, DerivedConstants& derived);

}  // namespace opscope::engine

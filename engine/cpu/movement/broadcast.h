// Broadcasting in its two forms: `broadcast=tuned` copies rows and blocks, and `broadcast=naive`
// finds the source of each element by a division and a remainder for every axis.
#pragma once

#include "engine/cpu/movement/strided.h"

namespace opscope::engine {

/// Fills a plain `output` from its first input, whose `strides` are 0 along the new axes.
Kernel tuned_broadcast(const TensorType& output, const Shape& strides, IndexWidth width);
Kernel naive_broadcast(const TensorType& output, const Shape& strides, IndexWidth width);

/// Applies `row` to the `inputs`, broadcast naively to the shape of `output`.
Kernel naive_broadcast(const TensorType& output, const std::vector<Access>& inputs, RowFunction row,
                       IndexWidth width);

}  // namespace opscope::engine

// What a node asks for, as its family reads it. The GPU's operators start from the same reading.
#pragma once

#include <optional>

#include "engine/cpu/backend.h"
#include "engine/ops/families.h"

namespace opscope::engine {

/// Where in its input each element of an operator's output lies.
struct Selection {
    Shape shape;
    Shape strides;
    int64_t offset = 0;
};

/// Of Transpose, Slice, Expand and Reorder.
Selection selection_of(const Context& context);

/// Of MatMul, Gemm and Dense.
Product product_of(const Context& context);

/// Of MatMulTransposed.
Product transposed_product(const Context& context);

/// Of a reduction or a global pooling: for each axis of the input, whether it goes.
std::vector<bool> reduced_axes(const Context& context);

/// Nothing unless the reduced axes are neighbours in memory and the others keep their order.
std::optional<Extent> direct_extent(const TensorType& input, const std::vector<bool>& reduced);

/// The input with its reduced axes at the end.
Selection reduced_last(const TensorType& input, const std::vector<bool>& reduced);

}  // namespace opscope::engine

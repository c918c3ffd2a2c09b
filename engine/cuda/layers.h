// What the GPU's products and convolutions share.
#pragma once

#include "engine/cuda/recipe.h"

namespace opscope::engine {

/// Throws `NotOnGpu` for operands that are not real numbers.
gpu::Type real_type(DType dtype, Recipe& recipe);

/// An f32 copy in scratch memory, for a card or a library that lacks the narrow type.
Slot widened(Recipe& recipe, const Slot& narrow, const TensorType& type);

/// From the library's `sums` of rows of `columns` to the f32 output, which may be the same memory.
void add_epilogue(const Context& context, Recipe& recipe, const Slot& sums, gpu::Type type,
                  int64_t columns);

}  // namespace opscope::engine

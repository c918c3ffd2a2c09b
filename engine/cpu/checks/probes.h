// Trying a library's kernel on made-up data, before a plan relies on it.
#pragma once

#include "engine/cpu/backend.h"

namespace opscope::engine {

/// Sets every element of a result against its definition, or recalls the verdict of doing so.
bool is_right(const Kernel& kernel, const Product& problem);
bool is_right(const Kernel& kernel, const Convolution& problem);
bool is_right(const Kernel& kernel, const IntegerProduct& problem);

/// Whether two kernels of f32 tensors give the same results. Inputs of rank 1 are positive, since
/// they may be variances. An absent output has no elements.
bool agree(const Kernel& a, const Kernel& b, const std::vector<TensorType>& inputs,
           const std::vector<TensorType>& outputs);

}  // namespace opscope::engine

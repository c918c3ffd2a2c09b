// Conversion between any two element types, by the rules of ONNX's Cast.
#pragma once

#include <functional>

#include "engine/core/small_floats.h"
#include "engine/core/tensor.h"

namespace opscope::engine {

using Converter = std::function<void(const void* from, void* to, int64_t count)>;

/// Throws for complex numbers. One from strings throws in turn on text that is no number.
Converter converter(DType from, DType to, Rounding rounding = {});

Tensor cast(const Tensor& tensor, DType dtype);

}  // namespace opscope::engine

// Products and convolutions on the integers that a quantized file stores. The sums are exact on
// every processor, and the weights keep their levels.
#pragma once

#include "engine/ops/symbol.h"

namespace opscope::engine {

/// Whether both come from 8-bit levels, with one scale for the data, and for the weights one in
/// all or one for each position along `output_axis`.
bool is_integer_pair(const Symbol& data, const Symbol& weights, int output_axis);

/// The same real values as i8 levels, with zeros that are i32.
Quantized with_signed_levels(const Quantized& weights);

/// The result is f32, or with no scales, i32. The i32 `bias` may be left out.
Symbol integer_matmul(const Quantized& a, const Quantized& b, const Symbol& bias);
/// Quantizes the f32 data by its own range first.
Symbol dynamic_matmul(const Symbol& a, const Quantized& b);
Symbol integer_convolution(const Quantized& data, const Quantized& weights, const Symbol& bias,
                           AttributeMap attributes);

}  // namespace opscope::engine

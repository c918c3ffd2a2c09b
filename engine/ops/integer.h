// Products and convolutions on the integers that a quantized file stores. The sums are exact on
// every processor, and the weights keep their levels.
#pragma once

#include "engine/ops/symbol.h"

namespace opscope::engine {

/// Whether both come from 8-bit levels, with one scale for the data, and for the weights one in
/// all or one for each position along `output_axis`.
bool is_integer_pair(const Symbol& data, const Symbol& weights, int output_axis);

/// The result is f32, or with no scales, i32. The i32 `bias` may be left out.
Symbol integer_matmul(const Quantized& a, const Quantized& b, const Symbol& bias);
Symbol integer_convolution(const Quantized& data, const Quantized& weights, const Symbol& bias,
                           AttributeMap attributes);

}  // namespace opscope::engine

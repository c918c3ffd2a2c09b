// Weights of 4 or 8 bits with a scale for each block of a column, as MatMulNBits holds them.
#pragma once

#include "engine/core/tensor.h"

namespace opscope::engine {

/// The block that `quant=int4` and `quant=int8-weights` take.
inline constexpr int64_t kWeightBlock = 32;

/// A weight is (code - zero) x scale.
struct BlockWeights {
    Tensor codes;   ///< u8 (columns, blocks, block x bits / 8), the low half of a byte first
    Tensor scales;  ///< f32 (columns, blocks)
    Tensor zeros;   ///< like the scales. Without them, each is the middle code, 2^(bits - 1).
};

/// From an f32 matrix of (depth, columns), or of (columns, depth) if it is `transposed`. Each
/// block's largest magnitude gets the code 0, and there are no zeros. `block` is even.
BlockWeights quantize_blocks(const Tensor& matrix, bool transposed, int64_t bits, int64_t block);

}  // namespace opscope::engine

// From a layer's sums to its output in one pass, while the sums are still in the first cache.
#pragma once

#include "engine/core/dtype.h"
#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/simd/levels.h"

namespace opscope::engine::simd {

/// What is done to all the sums of a layer, in this order. The tables have a value for each column.
/// Whatever is null is left out.
struct Ending {
    const int32_t* offsets = nullptr;  ///< only for integer sums; the addition wraps
    const float* scales = nullptr;
    float scale = 1;  ///< for all columns, if they have none of their own
    const float* row_scales = nullptr;
    const float* bias = nullptr;
    const float* residual = nullptr;
    Activation activation;
    /// F32, BF16, U8 or I8. I32 takes integer sums with their offsets, and nothing else.
    DType type = DType::F32;
    Leveling leveling;
    void* out = nullptr;
    int64_t width = 0;  ///< of the output and the residual
};

/// A block of a layer's sums, and its place in the output.
struct Sums {
    const void* values = nullptr;
    bool are_integers = false;
    int64_t stride = 0;
    int64_t row = 0;
    int64_t rows = 0;
    int64_t column = 0;
    int64_t columns = 0;
};

void finish_sums(const Sums& sums, const Ending& ending);

/// To the bits of bf16, to nearest with ties to even.
void to_bfloats(const float* in, uint16_t* out, size_t count);

/// Rounds each two rows to one row of words, in place, which makes a panel for `multiply_dots`. The
/// width is whole vectors.
void pair_as_bfloats(float* matrix, int64_t rows, int64_t width);

}  // namespace opscope::engine::simd

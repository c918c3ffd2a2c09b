// Vectorised routines on contiguous rows. Highway picks the instruction set at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "engine/cpu/elementwise/activation.h"

namespace opscope::engine::simd {

/// The instruction set in use, such as "AVX2".
std::string target_name();

enum class Arithmetic : uint8_t { Add, Sub, Mul, Div };

/// A step is 1, or 0 for an operand that holds one value.
void arithmetic(Arithmetic op, const float* a, size_t a_step, const float* b, size_t b_step,
                float* out, size_t count);

void activate(const Activation& activation, const float* in, float* out, size_t count);

/// out = in x scale + shift, with a scale and a shift for each element.
void scale_shift(const float* in, const float* scale, const float* shift, float* out, size_t count);

/// A stretch of an f32 or f16 tensor, with the scale and the offset of its channels.
struct ChannelRow {
    const void* data = nullptr;
    void* out = nullptr;
    const float* scale = nullptr;
    const float* offset = nullptr;
    size_t count = 0;
    bool varying = false;  ///< whether each element has its own scale, offset and sums
    bool half = false;
};

/// out = data x scale + offset
void scale_channels(const ChannelRow& row);

/// out = gradient x scale. It adds the gradient to `sums`, and unless there is no data,
/// gradient x (data - offset) to `products`.
void channel_gradients(const ChannelRow& row, const void* gradient, float* sums, float* products);

/// Of each of `rows` rows that follow each other.
void softmax(const float* in, float* out, size_t length, size_t rows = 1);

void gelu(const float* in, float* out, size_t count);

/// Between f32 and the bits of f16, to nearest with ties to even.
void to_halves(const float* in, uint16_t* out, size_t count);
void from_halves(const uint16_t* in, float* out, size_t count);

/// Of a matrix of any elements of four bytes, which has `rows` rows and `columns` columns in `in`.
void transpose(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
               int64_t columns);

struct Moments {
    float mean = 0;
    float inverse_deviation = 0;
};

/// `bias` may be null.
Moments layer_norm(const float* in, const float* scale, const float* bias, float epsilon,
                   float* out, size_t count);

/// For each element, the greatest of `count` rows. With no rows, the lowest float.
void max_of_rows(const float* const* rows, size_t count, float* out, size_t width);

/// For each element, `scale` times the sum of `count` rows.
void sum_of_rows(const float* const* rows, size_t count, float scale, float* out, size_t width);

/// For each element, the sum of `count` rows, each times its weight.
void weighted_sum(const float* const* rows, const float* weights, size_t count, float* out,
                  size_t width);

/// For each element, the sum of the products of `count` pairs of rows.
void dot_of_rows(const float* const* rows, const float* const* weights, size_t count, float* out,
                 size_t width);

/// out = saturate(round(in x scale) + shift), with ties to even. NaN counts as zero.
void quantize(const float* in, float scale, int32_t shift, uint8_t* out, size_t count);
void quantize(const float* in, float scale, int32_t shift, int8_t* out, size_t count);

/// out = (sums + bias) x scale, with the addition in wrapping int32. `out` may be `sums`' memory.
void dequantize(const int32_t* sums, const int32_t* bias, const float* scale, float* out,
                size_t count);

/// out = (levels - zero) x scale
void from_levels(const uint8_t* levels, float zero, float scale, float* out, size_t count);
void from_levels(const int8_t* levels, float zero, float scale, float* out, size_t count);

/// For each element, the sum of the products of `count` rows of levels, less `zero`, and of
/// weights.
void dot_of_levels(const uint8_t* const* rows, bool is_signed, int32_t zero,
                   const int32_t* const* weights, size_t count, int32_t* out, size_t width);

/// The int8 product takes its weights in panels of this many columns. A panel holds, for each
/// group of four rows, each column's four weights side by side.
inline constexpr size_t kPanelColumns = 32;
inline constexpr size_t kPanelGroup = 4;

struct PanelProduct {
    const uint8_t* rows = nullptr;  ///< `row_count` rows of `groups` x 4 values
    size_t row_count = 0;
    size_t groups = 0;
    const int8_t* panel = nullptr;
    const int32_t* start = nullptr;  ///< what each of the panel's sums starts from
    int32_t* out = nullptr;
    size_t out_stride = 0;
    size_t columns = 0;  ///< how many of the panel's columns are real
};

/// Exact on every processor.
void multiply_panel(const PanelProduct& product);

}  // namespace opscope::engine::simd

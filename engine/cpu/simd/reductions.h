// Vectorised reductions of f32.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opscope::engine::simd {

/// The least and the greatest. Both are NaN if any value is.
std::array<float, 2> extremes(const float* values, size_t count);

/// For each of `width` columns, the sum of `rows` rows that lie `stride` apart, in their order.
void sum_columns(const float* in, int64_t rows, int64_t stride, int64_t width, double* totals);

}  // namespace opscope::engine::simd

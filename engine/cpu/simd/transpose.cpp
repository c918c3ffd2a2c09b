// The transposition of simd.h. It is bound by memory, so vectors of four serve on every processor.
#include <algorithm>
#include <cstring>

#include "engine/cpu/simd/simd.h"

namespace opscope::engine::simd {
namespace {

using Four = uint32_t __attribute__((vector_size(16)));
constexpr int64_t kBytes = 4;

// With fewer than four rows, the last is taken again.
template <int64_t Rows = 4>
void transpose_square(const std::byte* in, int64_t in_stride, std::byte* out, int64_t out_stride) {
    const auto row = [&](int64_t i) {
        Four values;
        std::memcpy(&values, in + std::min(i, Rows - 1) * in_stride, sizeof values);
        return values;
    };
    const auto put = [&](int64_t i, Four values) {
        std::memcpy(out + i * out_stride, &values, sizeof values);
    };
    const Four upper_left = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
    const Four upper_right = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
    const Four lower_left = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
    const Four lower_right = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
    put(0, __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5));
    put(1, __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7));
    put(2, __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5));
    put(3, __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7));
}

}  // namespace

void transpose(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
               int64_t columns) {
    const auto from = [=](int64_t row, int64_t column) {
        return static_cast<const std::byte*>(in) + (row * in_stride + column) * kBytes;
    };
    const auto to = [=](int64_t row, int64_t column) {
        return static_cast<std::byte*>(out) + (column * out_stride + row) * kBytes;
    };
    const int64_t whole_rows = rows / 4 * 4;
    const int64_t whole_columns = columns / 4 * 4;
    for (int64_t column = 0; column < whole_columns; column += 4) {
        for (int64_t row = 0; row < whole_rows; row += 4) {
            transpose_square(from(row, column), in_stride * kBytes, to(row, column),
                             out_stride * kBytes);
        }
    }
    for (int64_t column = whole_columns; column < columns; ++column) {
        for (int64_t row = 0; row < whole_rows; ++row) {
            std::memcpy(to(row, column), from(row, column), kBytes);
        }
    }
    // Three planes of colour: each pixel overwrites the fourth element of the one before.
    int64_t done = 0;
    for (; rows == 3 && out_stride == 3 && done + 4 < columns; done += 4) {
        transpose_square<3>(from(0, done), in_stride * kBytes, to(0, done), 3 * kBytes);
    }
    for (int64_t row = whole_rows; row < rows; ++row) {
        for (int64_t column = done; column < columns; ++column) {
            std::memcpy(to(row, column), from(row, column), kBytes);
        }
    }
}

}  // namespace opscope::engine::simd

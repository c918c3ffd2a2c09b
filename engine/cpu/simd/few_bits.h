// The innermost loops of products whose weights have 4 or 8 bits, and a scale for each block.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::engine::simd {

/// A panel has two vectors of columns. For each block of its depth it holds the codes, as one
/// word of four bytes for each column in turn, then the columns' scales, and then, unless they
/// are all the middle code, their zeros.
struct CodedPanel {
    const std::byte* bytes = nullptr;
    int64_t bits = 4;
    int64_t block = 32;  ///< a multiple of 16
    int64_t blocks = 0;
    bool has_zeros = false;
};

int64_t coded_panel_columns();

/// One block of a row in int8.
struct BlockFactors {
    float scale = 0;
    int32_t start = 0;  ///< what the middle code takes from the block's sum, if no zeros are given
    float sum = 0;      ///< of the values that the levels stand for
};

/// Rounds a row to `blocks` whole blocks of levels, in the order in which the panel's words hold
/// their codes. A block with a value that is not finite gets a scale that is not.
void quantize_row(const float* row, int64_t length, const CodedPanel& form, int8_t* levels,
                  BlockFactors* factors);

/// `rows` of those, which follow each other, times all the panel's columns.
void multiply_levels(const int8_t* levels, const BlockFactors* factors, int64_t rows,
                     const CodedPanel& panel, float* out, int64_t out_stride);

/// One row of whole blocks, in f32.
void multiply_coded_row(const float* row, const CodedPanel& panel, float* out);

/// The weights as a `Strip` takes them.
void widen_panel(const CodedPanel& panel, float* out);

/// out = in / sqrt(mean in^2 + epsilon) x gain
void rms_norm(const float* in, const float* gain, float epsilon, float* out, size_t count);

/// The first of the largest. NaN is passed over.
int64_t position_of_largest(const float* values, size_t count);

}  // namespace opscope::engine::simd

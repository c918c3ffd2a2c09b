// Depthwise convolutions of any window, on lines of pixels that have been widened to a word of 32
// bits for each channel, and padded to whole vectors of channels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/core/dtype.h"

namespace opscope::engine::simd {

/// What a word holds, and what the sums are.
enum class Words : uint8_t {
    Reals,   ///< f32, summed in f32
    Levels,  ///< a level less its zero, as f32; the sums are i32, and exact up to 2^24
    /// The levels of four pixels as u8, of which the word's own is the last and the lowest byte.
    /// With s8 weights, the sums are i32.
    Quads,
};

struct Line {
    Words words = Words::Reals;
    DType type = DType::F32;  ///< F32 or BF16 for reals, and otherwise U8 or I8
    int32_t zero = 0;         ///< the level of the padding
    const std::byte* pixels = nullptr;
    int64_t stride = 0;  ///< in elements, from pixel to pixel
    int64_t channels = 0;
    int64_t before = 0;  ///< how many pixels of padding come first
    int64_t inside = 0;
    int64_t after = 0;
    int32_t* out = nullptr;
    int64_t pitch = 0;  ///< in words, from pixel to pixel
    /// For reals, how many channels make a group, which divides the lanes. A pixel becomes as many,
    /// of which the nth has the nth channel of each group in all that group's places.
    int64_t group = 1;
};

void widen_line(const Line& line);

/// For each output pixel and channel, a sum of words times weights.
struct LineSums {
    Words words = Words::Reals;
    std::span<const int32_t* const> terms;  ///< the words of the first output pixel
    int64_t step = 0;                       ///< in words, to those of the next
    /// For each vector of channels, a vector for each term. For quads another follows, with each
    /// channel's sum of weights, which is added `shift` times.
    const int32_t* weights = nullptr;
    int32_t shift = 0;
    int64_t outputs = 0;
    int32_t* sums = nullptr;
    int64_t pitch = 0;
    /// Where each so many terms lie `step` apart, so that the pixels share their words.
    int64_t neighbours = 1;
};

void sum_line(const LineSums& line);

}  // namespace opscope::engine::simd

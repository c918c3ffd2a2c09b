// Products by the instructions that multiply and add up a word of 32 bits in each lane: four
// levels of eight bits, or two bf16 numbers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace opscope::engine::simd {

inline constexpr int64_t kWordBytes = 4;

/// These depend on the instruction set in use.
struct DotShape {
    int64_t lanes = 0;
    int64_t vectors = 0;        ///< the most in a panel
    bool native_int8 = false;   ///< otherwise several instructions stand in, and are exact too
    bool has_bf16 = false;      ///< nothing stands in for that
    bool takes_signed = false;  ///< whether rows of int8 are s8, as on Arm, or u8
};

DotShape dot_shape();

/// Rows that will be read or written once their sums are done.
struct Upcoming {
    const std::byte* first = nullptr;
    int64_t stride = 0;
    int64_t bytes = 0;  ///< of each
};

/// Rows of int8 times s8 weights, summed in i32, or of bf16 times bf16, summed in f32.
struct DotStrip {
    bool bf16 = false;
    const std::byte* data = nullptr;
    std::span<const int64_t> starts;  ///< of the rows, in bytes
    std::span<const int64_t> words;   ///< where each lies within a row, in bytes
    /// For each of those words, a word of weights for each column.
    const int32_t* panel = nullptr;
    int64_t vectors = 0;
    const int32_t* first_sums = nullptr;  ///< for each column, if they are not zero
    void* sums = nullptr;
    int64_t sums_stride = 0;
    std::span<const int32_t> ahead;  ///< weights to bring into the cache meanwhile
    std::array<Upcoming, 2> upcoming;
};

void multiply_dots(const DotStrip& strip);

}  // namespace opscope::engine::simd

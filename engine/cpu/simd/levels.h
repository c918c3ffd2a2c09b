// Vectorised routines on the levels of eight bits that lie between int8 layers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace opscope::engine::simd {

/// level = saturate(round(real x scale) + zero), with ties to even. NaN counts as zero.
struct Leveling {
    float scale = 1;
    int32_t zero = 0;
    bool is_signed = false;
    bool divides = false;  ///< by the scale, as ONNX does
};

void to_levels(const float* in, const Leveling& leveling, uint8_t* out, size_t count);

/// `table` has an entry for each value of a byte.
void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count);

/// real = (level - zero) x scale
struct LevelRow {
    const uint8_t* levels = nullptr;
    float scale = 1;
    int32_t zero = 0;
    bool is_signed = false;
};

/// The levels of a sum or a product of reals. Each of the rows of `a` meets the one row of `b`.
struct Combination {
    LevelRow a;
    LevelRow b;
    bool multiplies = false;
    Leveling result;
    uint8_t* out = nullptr;
    int64_t rows = 1;
    int64_t columns = 0;
};

void combine_levels(const Combination& combination);

/// For each element, the greatest of the rows. With no rows, the lowest level.
void max_of_levels(std::span<const uint8_t* const> rows, bool is_signed, uint8_t* out,
                   size_t width);

inline constexpr int64_t kMostSummedLevels = int64_t{1} << 23;

/// For each of `width` columns, the mean of the reals in `rows` rows that lie `stride` apart.
void mean_of_levels(const LevelRow& first, int64_t rows, int64_t stride, float* out, size_t width);

}  // namespace opscope::engine::simd

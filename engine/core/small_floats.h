// The bit patterns of the floating-point types under 32 bits.
#pragma once

#include <bit>
#include <cstdint>

#include "engine/core/dtype.h"

namespace opscope::engine {

/// How a value is fitted into an 8-bit float.
struct Rounding {
    enum class Direction : uint8_t { Up, Down, Nearest };

    bool saturate = true;
    Direction power_of_two = Direction::Up;  ///< for f8e8m0, which has no mantissa
};

double decode_small_float(DType dtype, uint32_t bits);
/// Rounds to nearest, with ties to even.
uint32_t encode_small_float(DType dtype, double value, Rounding rounding);

// The same for the 16-bit types and f32, in forms that compilers vectorise.

inline float from_f16(uint16_t half) {
    const uint32_t magnitude = half & 0x7FFFU;
    const uint32_t rebias = magnitude >= 0x7C00U ? 224U << 23U : 112U << 23U;
    const auto tiny = std::bit_cast<uint32_t>(static_cast<float>(half & 0x3FF) * 0x1p-24F);
    const uint32_t bits = magnitude < 0x400U ? tiny : (magnitude << 13U) + rebias;
    return std::bit_cast<float>(bits | (half & 0x8000U) << 16U);
}

inline uint16_t to_f16(float value) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
    // Beside one half, the last place of an f32 is that of a denormal f16.
    const uint32_t tiny =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    const uint32_t usual = (magnitude - (112U << 23U) + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
    const uint32_t huge = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    const uint32_t finite = magnitude < 0x38800000U ? tiny : usual;
    return (magnitude >= 0x477FF000U ? huge : finite) |
           (std::bit_cast<uint32_t>(value) >> 16U & 0x8000U);
}

inline float from_bf16(uint16_t half) {
    return std::bit_cast<float>(uint32_t{half} << 16U);
}

inline uint16_t to_bf16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7FFFU + (bits >> 16U & 1U);
    return ((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits | 0x400000U : rounded) >> 16U;
}

}  // namespace opscope::engine

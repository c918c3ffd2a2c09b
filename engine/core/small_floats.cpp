#include "engine/core/small_floats.h"

#include <algorithm>
#include <cmath>

namespace opscope::engine {
namespace {

struct Format {
    int mantissa = 0;
    int bias = 0;
    uint32_t sign = 0x80;
    uint32_t largest = 0x7F;  // the greatest finite pattern
    uint32_t nan = 0x80;      // where it is the sign alone, there is no negative zero
    bool infinite = false;    // whether the pattern after `largest` is infinity
};

Format format_of(DType dtype) {
    switch (dtype) {
        case DType::F16: return {10, 15, 0x8000, 0x7BFF, 0x7E00, true};
        case DType::BF16: return {7, 127, 0x8000, 0x7F7F, 0x7FC0, true};
        case DType::F8E4M3FN: return {3, 7, 0x80, 0x7E, 0x7F};
        case DType::F8E4M3FNUZ: return {3, 8};
        case DType::F8E5M2: return {2, 15, 0x80, 0x7B, 0x7E, true};
        case DType::F8E5M2FNUZ: return {2, 16};
        // Those under a byte have no NaN, and always saturate.
        case DType::F6E2M3: return {3, 1, 0x20, 0x1F, 0x1F};
        case DType::F6E3M2: return {2, 3, 0x20, 0x1F, 0x1F};
        default: return {1, 1, 0x8, 0x7, 0x7};
    }
}

uint32_t encode_power_of_two(double value, Rounding rounding) {
    constexpr int kNan = 0xFF;
    if (std::isnan(value)) {
        return kNan;
    }
    int exponent = 0;
    const double fraction = std::frexp(std::clamp(std::abs(value), 0x1p-130, 0x1p130), &exponent);
    using Direction = Rounding::Direction;
    const bool up = (rounding.power_of_two == Direction::Up && fraction > 0.5) ||
                    (rounding.power_of_two == Direction::Nearest && fraction >= 0.75);
    const int bits = exponent + 126 + (up ? 1 : 0);
    const int held = std::clamp(bits, 0, kNan - 1);
    return rounding.saturate || bits == held ? held : kNan;
}

}  // namespace

double decode_small_float(DType dtype, uint32_t bits) {
    if (dtype == DType::F8E8M0) {
        return bits == 0xFF ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
    }
    const Format format = format_of(dtype);
    const uint32_t magnitude = bits & (format.sign - 1);
    const double sign = (bits & format.sign) != 0 ? -1 : 1;
    if (format.infinite && magnitude == format.largest + 1) {
        return sign * INFINITY;
    }
    if (magnitude > format.largest || (format.nan == format.sign && bits == format.nan)) {
        return NAN;
    }
    const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa), 1);
    const uint32_t steps = magnitude - ((exponent - 1) << format.mantissa);
    return sign * std::ldexp(steps, exponent - format.bias - format.mantissa);
}

uint32_t encode_small_float(DType dtype, double value, Rounding rounding) {
    if (dtype == DType::F8E8M0) {
        return encode_power_of_two(value, rounding);
    }
    const Format format = format_of(dtype);
    const uint32_t sign = std::signbit(value) ? format.sign : 0;
    if (std::isnan(value)) {
        // Under a byte, ONNX's reference gives a zero of the other sign.
        return bits_of(dtype) < 8 ? sign ^ format.sign : format.nan | sign;
    }
    const double size = std::min(std::abs(value), 0x1p200);
    const int exponent = size == 0 ? 1 : std::max(std::ilogb(size) + format.bias, 1);
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const double steps = std::nearbyint(std::ldexp(size, format.mantissa + format.bias - exponent));
    const uint32_t magnitude = ((exponent - 1) << format.mantissa) + static_cast<uint32_t>(steps);
    if (magnitude <= format.largest) {
        return magnitude == 0 && format.nan == format.sign ? 0 : magnitude | sign;
    }
    if (rounding.saturate && size_of(dtype) == 1) {
        return format.largest | sign;
    }
    return (format.infinite ? format.largest + 1 : format.nan) | sign;
}

}  // namespace opscope::engine

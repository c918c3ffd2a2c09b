// The Winograd transforms of tiles.h, compiled once for each instruction set.
#include <bit>

#include "engine/cpu/simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

constexpr float kNear2 = kNearPoint * kNearPoint;
constexpr float kFar2 = kFarPoint * kFarPoint;

// As integers, magnitudes keep their order, and NaN comes after infinity.
constexpr hn::RebindToSigned<FloatTag> kBits;
using Bits = hn::Vec<hn::RebindToSigned<FloatTag>>;

HWY_INLINE Bits with_magnitude(Bits largest, Floats values) {
    return hn::Max(largest, hn::BitCast(kBits, hn::Abs(values)));
}

HWY_INLINE float largest_lane(Bits magnitudes) {
    return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kBits, magnitudes)));
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes

// The points come in the order 0, 1, -1, infinity.
HWY_INLINE void to_points(const Floats (&d)[4], Floats (&out)[4]) {
    out[0] = hn::Sub(d[0], d[2]);
    out[1] = hn::Add(d[2], d[1]);
    out[2] = hn::Sub(d[2], d[1]);
    out[3] = hn::Sub(d[3], d[1]);
}

HWY_INLINE void from_points(const Floats (&m)[4], Floats (&out)[2]) {
    out[0] = hn::Add(hn::Add(m[1], m[2]), m[0]);
    out[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
}

// Here they are 0, near, -near, far, -far, infinity. Each result's coefficients are those of the
// polynomial whose roots are the other finite points.
HWY_INLINE void to_points(const Floats (&d)[6], Floats (&out)[6]) {
    const auto outer = [](Floats a, Floats b, Floats c) HWY_ATTR {
        return hn::MulAdd(a, splat(kNear2 * kFar2), hn::NegMulAdd(b, splat(kNear2 + kFar2), c));
    };
    const auto pair = [&](float point, float other_squared, Floats* both) HWY_ATTR {
        const Floats base = hn::NegMulAdd(d[2], splat(other_squared), d[4]);
        const Floats slope = hn::NegMulAdd(d[1], splat(other_squared), d[3]);
        both[0] = hn::MulAdd(slope, splat(point), base);
        both[1] = hn::NegMulAdd(slope, splat(point), base);
    };
    out[0] = outer(d[0], d[2], d[4]);
    pair(kNearPoint, kFar2, out + 1);
    pair(kFarPoint, kNear2, out + 3);
    out[5] = outer(d[1], d[3], d[5]);
}

HWY_INLINE void from_points(const Floats (&m)[6], Floats (&out)[4]) {
    const Floats near_sum = hn::Add(m[1], m[2]);
    const Floats near_gap = hn::Sub(m[1], m[2]);
    const Floats far_sum = hn::Add(m[3], m[4]);
    const Floats far_gap = hn::Sub(m[3], m[4]);
    out[0] = hn::Add(hn::Add(near_sum, far_sum), m[0]);
    out[1] = hn::MulAdd(near_gap, splat(kNearPoint), hn::Mul(far_gap, splat(kFarPoint)));
    out[2] = hn::MulAdd(near_sum, splat(kNear2), hn::Mul(far_sum, splat(kFar2)));
    out[3] = hn::MulAdd(near_gap, splat(kNear2 * kNearPoint),
                        hn::MulAdd(far_gap, splat(kFar2 * kFarPoint), m[5]));
}

template <int64_t Patch>
HWY_INLINE float transform_input(const float* const* pixels, int64_t channels, float* out,
                                 int64_t stride) {
    Bits largest = hn::Zero(kBits);
    for (int64_t c = 0; c < channels; c += kLanes) {
        Floats across[Patch][Patch];
        Floats line[Patch];
        for (int64_t y = 0; y < Patch; ++y) {
#pragma GCC unroll 6
            for (int64_t x = 0; x < Patch; ++x) {
                line[x] = hn::LoadU(kFloats, pixels[y * Patch + x] + c);
            }
            to_points(line, across[y]);
        }
        for (int64_t x = 0; x < Patch; ++x) {
            Floats points[Patch];
#pragma GCC unroll 6
            for (int64_t y = 0; y < Patch; ++y) {
                line[y] = across[y][x];
            }
            to_points(line, points);
#pragma GCC unroll 6
            for (int64_t y = 0; y < Patch; ++y) {
                hn::StoreU(points[y], kFloats, out + (y * Patch + x) * stride + c);
            }
            if (x == 0 || x == Patch - 1) {
                largest = with_magnitude(with_magnitude(largest, points[0]), points[Patch - 1]);
            }
        }
    }
    return largest_lane(largest);
}

template <int64_t Side>
HWY_INLINE void write_line(const OutputTile& tile, int64_t y, int64_t c,
                           const Floats (&values)[Side]) {
    const Finish& finish = tile.finish;
    const Floats bias = finish.bias == nullptr ? splat(0) : hn::LoadU(kFloats, finish.bias + c);
#pragma GCC unroll 4
    for (int64_t x = 0; x < Side; ++x) {
        if (x < tile.columns) {
            const int64_t pixel = y * tile.image_width + x;
            Floats sum = hn::Add(values[x], bias);
            if (finish.residual != nullptr) {
                sum = hn::Add(
                    sum, hn::LoadU(kFloats, finish.residual + pixel * finish.residual_stride + c));
            }
            hn::StoreU(clamp(sum, splat(finish.low), splat(finish.high)), kFloats,
                       tile.out + pixel * tile.out_stride + c);
        }
    }
}

// It takes a copy, which the stores cannot alias.
template <int64_t Side>
HWY_INLINE void transform_output(const OutputTile tile) {
    constexpr int64_t kPatch = Side + 2;
    for (int64_t c = 0; c < tile.channels; c += kLanes) {
        Floats down[kPatch][Side];
        Floats line[kPatch];
        for (int64_t x = 0; x < kPatch; ++x) {
#pragma GCC unroll 6
            for (int64_t y = 0; y < kPatch; ++y) {
                line[y] = hn::LoadU(kFloats, tile.sums + (y * kPatch + x) * tile.sums_stride + c);
            }
            from_points(line, down[x]);
        }
        for (int64_t y = 0; y < tile.rows; ++y) {
            Floats values[Side];
#pragma GCC unroll 6
            for (int64_t x = 0; x < kPatch; ++x) {
                line[x] = down[x][y];
            }
            from_points(line, values);
            write_line(tile, y, c, values);
        }
    }
}
// NOLINTEND(*-avoid-c-arrays)

}  // namespace

float winograd_input_tile(int64_t side, const float* const* pixels, int64_t channels, float* out,
                          int64_t stride) {
    return side == 2 ? transform_input<4>(pixels, channels, out, stride)
                     : transform_input<6>(pixels, channels, out, stride);
}

float largest_in_row(const float* values, int64_t count) {
    Bits largest = hn::Zero(kBits);
    for (int64_t i = 0; i < count; i += kLanes) {
        largest = with_magnitude(largest, hn::LoadU(kFloats, values + i));
    }
    return largest_lane(largest);
}

void winograd_output_tile(const OutputTile& tile) {
    tile.side == 2 ? transform_output<2>(tile) : transform_output<4>(tile);
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(winograd_input_tile);
HWY_EXPORT(largest_in_row);
HWY_EXPORT(winograd_output_tile);

float winograd_input(int64_t side, const float* const* pixels, int64_t channels, float* out,
                     int64_t stride) {
    return HWY_DYNAMIC_DISPATCH(winograd_input_tile)(side, pixels, channels, out, stride);
}

float largest_magnitude(const float* values, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(largest_in_row)(values, count);
}

void winograd_output(const OutputTile& tile) {
    HWY_DYNAMIC_DISPATCH(winograd_output_tile)(tile);
}

}  // namespace opscope::engine::simd
#endif

// The depthwise convolution of tiles.h, compiled once for each instruction set.
#include <algorithm>

#include "engine/cpu/simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

// One vector of channels along a row, with its nine weights in registers.
// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
HWY_INLINE void convolve_channels(const DepthwiseRow& row, int64_t first) {
    const int64_t channels = row.channels;
    Floats weights[3][3];
#pragma GCC unroll 9
    for (int64_t tap = 0; tap < 9; ++tap) {
        weights[tap / 3][tap % 3] = hn::LoadU(kFloats, row.weights + tap * channels + first);
    }
    const Floats bias =
        row.finish.bias == nullptr ? splat(0) : hn::LoadU(kFloats, row.finish.bias + first);
    const Floats low = splat(row.finish.low);
    const Floats high = splat(row.finish.high);
    const float* top = row.lines[0] + first;
    const float* middle = row.lines[1] + first;
    const float* bottom = row.lines[2] + first;
    const auto column = [&](int64_t tap, int64_t at, Floats sum) HWY_ATTR {
        sum = hn::MulAdd(hn::LoadU(kFloats, top + at), weights[0][tap], sum);
        sum = hn::MulAdd(hn::LoadU(kFloats, middle + at), weights[1][tap], sum);
        return hn::MulAdd(hn::LoadU(kFloats, bottom + at), weights[2][tap], sum);
    };
    const int64_t step = row.step * channels;
    const int64_t end = row.width * channels;
    float* out = row.out + first;
    int64_t at = -row.padding * channels;
    for (int64_t left = row.outputs; left > 0; --left, at += step, out += channels) {
        Floats sum = bias;
        if (HWY_LIKELY(at >= 0 && at + 2 * channels < end)) {
            sum = hn::Add(hn::Add(column(0, at, sum), column(1, at + channels, splat(0))),
                          column(2, at + 2 * channels, splat(0)));
        } else {
#pragma GCC unroll 3
            for (int64_t tap = 0; tap < 3; ++tap) {
                const int64_t place = at + tap * channels;
                sum = place >= 0 && place < end ? column(tap, place, sum) : sum;
            }
        }
        hn::StoreU(clamp(sum, low, high), kFloats, out);
    }
}
// NOLINTEND(*-avoid-c-arrays)

}  // namespace

// The last vector overlaps the one before it.
void convolve_row(const DepthwiseRow& row) {
    constexpr auto kWidth = static_cast<int64_t>(kLanes);
    for (int64_t first = 0; first < row.channels; first += kWidth) {
        convolve_channels(row, std::min(first, row.channels - kWidth));
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(convolve_row);

void depthwise_row(const DepthwiseRow& row) {
    HWY_DYNAMIC_DISPATCH(convolve_row)(row);
}

}  // namespace opscope::engine::simd
#endif

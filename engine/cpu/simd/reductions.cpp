// The routines of reductions.h, compiled once for each instruction set.
#include "engine/cpu/simd/reductions.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/reductions.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

// Sums `Vectors` vectors of columns at a time, from `first` on, and returns how far it came.
template <int64_t Vectors, typename Tag>
HWY_INLINE int64_t sum_by(Tag doubles, const float* in, int64_t rows, int64_t stride, int64_t first,
                          int64_t width, double* totals) {
    constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(Tag()));
    for (; first + Vectors * kWidth <= width; first += Vectors * kWidth) {
        hn::Vec<Tag> sums[Vectors];  // NOLINT(*-avoid-c-arrays): std::array drops their attributes
        for (auto& sum : sums) {
            sum = hn::Zero(doubles);
        }
        for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
            for (int64_t v = 0; v < Vectors; ++v) {
                const auto x =
                    hn::LoadU(hn::Rebind<float, Tag>(), in + row * stride + first + v * kWidth);
                sums[v] = hn::Add(sums[v], hn::PromoteTo(doubles, x));
            }
        }
        for (int64_t v = 0; v < Vectors; ++v) {
            hn::StoreU(sums[v], doubles, totals + first + v * kWidth);
        }
    }
    return first;
}

}  // namespace

void sum_columns_of(const float* in, int64_t rows, int64_t stride, int64_t width, double* totals) {
    const hn::ScalableTag<double> doubles;
    int64_t done = sum_by<4>(doubles, in, rows, stride, 0, width, totals);
    done = sum_by<2>(doubles, in, rows, stride, done, width, totals);
    done = sum_by<1>(doubles, in, rows, stride, done, width, totals);
    sum_by<1>(hn::CappedTag<double, 1>(), in, rows, stride, done, width, totals);
}

std::array<float, 2> extremes_of_row(const float* values, size_t count) {
    constexpr size_t kStep = kGroupSize * kLanes;
    Group lows = each([]() HWY_ATTR { return splat(INFINITY); });
    Group highs = each([]() HWY_ATTR { return splat(-INFINITY); });
    auto spoiled = hn::FirstN(kFloats, 0);
    size_t i = 0;
    for (; i + kStep <= count; i += kStep) {
        const Group x = load_group(values + i);
        lows = each([](Floats a, Floats b) HWY_ATTR { return hn::Min(a, b); }, lows, x);
        highs = each([](Floats a, Floats b) HWY_ATTR { return hn::Max(a, b); }, highs, x);
        spoiled = hn::Or(spoiled, hn::Or(hn::Or(hn::IsNaN(x.vectors[0]), hn::IsNaN(x.vectors[1])),
                                         hn::Or(hn::IsNaN(x.vectors[2]), hn::IsNaN(x.vectors[3]))));
    }
    bool has_nan = !hn::AllFalse(kFloats, spoiled);
    float low = INFINITY;
    float high = -INFINITY;
    for (size_t v = 0; v < kGroupSize; ++v) {
        low = std::min(low, hn::GetLane(hn::MinOfLanes(kFloats, lows.vectors[v])));
        high = std::max(high, hn::GetLane(hn::MaxOfLanes(kFloats, highs.vectors[v])));
    }
    for (; i < count; ++i) {
        low = std::min(low, values[i]);
        high = std::max(high, values[i]);
        has_nan = has_nan || std::isnan(values[i]);
    }
    return {has_nan ? NAN : low, has_nan ? NAN : high};
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(extremes_of_row);
HWY_EXPORT(sum_columns_of);

std::array<float, 2> extremes(const float* values, size_t count) {
    return HWY_DYNAMIC_DISPATCH(extremes_of_row)(values, count);
}

void sum_columns(const float* in, int64_t rows, int64_t stride, int64_t width, double* totals) {
    HWY_DYNAMIC_DISPATCH(sum_columns_of)(in, rows, stride, width, totals);
}

}  // namespace opscope::engine::simd
#endif

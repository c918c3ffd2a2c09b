// Levels of eight bits in lanes of 32: reading, multiplying and writing them.
// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(OPSCOPE_SIMD_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_SIMD_INTEGERS_INL_H
#undef OPSCOPE_SIMD_INTEGERS_INL_H
#else
#define OPSCOPE_SIMD_INTEGERS_INL_H
#endif

#include <algorithm>
#include <cmath>

#include "engine/cpu/simd/levels.h"
#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {

using IntTag = hn::ScalableTag<int32_t>;
using Ints = hn::Vec<IntTag>;
inline constexpr IntTag kInts;
inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr hn::Rebind<uint8_t, IntTag> kLevelBytes;

HWY_INLINE Ints load_levels(const uint8_t* from, bool is_signed, size_t lanes) {
    const Ints sign = hn::Set(kInts, is_signed ? 0x80 : 0);
    const Ints bytes = hn::PromoteTo(kInts, load(kLevelBytes, from, lanes));
    return hn::Sub(hn::Xor(bytes, sign), sign);
}

/// Adds to each lane the four products of its u8 values and its s8 weights.
HWY_INLINE Ints add_products(Ints values, Ints weights, Ints sum) {
#if HWY_TARGET == HWY_SCALAR
    int32_t total = hn::GetLane(sum);
    for (int bit = 0; bit < 32; bit += 8) {
        total += static_cast<uint8_t>(hn::GetLane(values) >> bit) *
                 static_cast<int8_t>(hn::GetLane(weights) >> bit);
    }
    return hn::Set(kInts, total);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    // With the intrinsic, GCC copies each sum to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(values.raw), "v"(weights.raw));
    return sum;
#elif HWY_MAJOR > 1 || HWY_MINOR >= 1
    return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(hn::ScalableTag<uint8_t>(), values),
                                      hn::BitCast(hn::ScalableTag<int8_t>(), weights), sum);
#else
    // Older Highway lacks that operation: widen the even and the odd bytes to 16 bits.
    const hn::ScalableTag<int16_t> shorts;
    const auto x = hn::BitCast(hn::ScalableTag<uint16_t>(), values);
    const auto w = hn::BitCast(shorts, weights);
    const auto even = hn::And(hn::BitCast(shorts, x), hn::Set(shorts, 0xFF));
    const auto odd = hn::BitCast(shorts, hn::ShiftRight<8>(x));
    Ints other = hn::Zero(kInts);
    Ints part = hn::ReorderWidenMulAccumulate(kInts, even, hn::ShiftRight<8>(hn::ShiftLeft<8>(w)),
                                              hn::Zero(kInts), other);
    part = hn::ReorderWidenMulAccumulate(kInts, odd, hn::ShiftRight<8>(w), part, other);
    return hn::Add(sum, hn::RearrangeToOddPlusEven(part, other));
#endif
}

/// Of each lane, as many as the tag's unsigned type holds.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> low_bits(Tag tag, Ints x) {
#if HWY_MAJOR > 1 || HWY_MINOR >= 1
    return hn::TruncateTo(tag, hn::BitCast(kWords, x));
#else
    // Older Highway truncates wrongly on AVX-512.
    return hn::DemoteTo(tag, hn::And(x, hn::Set(kInts, hwy::LimitsMax<hn::TFromD<Tag>>())));
#endif
}

using LevelBytes = hn::Vec<decltype(kLevelBytes)>;

class LevelWriter {
public:
    /// Whether bounds on the reals can be applied after their scaling, with the levels' own.
    static bool keeps_order(const Leveling& leveling) {
        return leveling.scale > 0 && std::isfinite(leveling.scale);
    }

    HWY_INLINE explicit LevelWriter(const Leveling& leveling, float low = -INFINITY,
                                    float high = INFINITY)
        : scale_(splat(leveling.scale)),
          zero_(hn::Set(kInts, leveling.zero)),
          divides_(leveling.divides) {
        const auto least = static_cast<float>((leveling.is_signed ? -128 : 0) - leveling.zero);
        const auto edge = [&](float bound) {
            if (keeps_order(leveling)) {
                bound = leveling.divides ? bound / leveling.scale : bound * leveling.scale;
            }
            return std::clamp(bound, least, least + 255);
        };
        low_ = splat(edge(low));
        high_ = splat(edge(high));
    }

    /// Calls `put(i, levels)` for each vector.
    template <typename Put>
    HWY_INLINE void operator()(Group x, const Put& put) const {
        // Added to a small number, it leaves the nearest integer in the lowest bits.
        constexpr float kRounder = 12582912;
        x = divides_ ? each([&](Floats v) HWY_ATTR { return hn::Div(v, scale_); }, x)
                     : each([&](Floats v) HWY_ATTR { return hn::Mul(v, scale_); }, x);
        const Group raised = each([&](Floats v) HWY_ATTR { return hn::Max(v, low_); }, x);
        x = each([&](Floats v, Floats r)
                     HWY_ATTR { return hn::IfThenElseZero(hn::Eq(v, v), hn::Min(r, high_)); },
                 x, raised);
        x = each([](Floats v) HWY_ATTR { return hn::MulAdd(v, splat(1), splat(kRounder)); }, x);
        for_each_of(x, [&](size_t i, Floats v) HWY_ATTR {
            put(i, low_bits(kLevelBytes, hn::Add(hn::BitCast(kInts, v), zero_)));
        });
    }

private:
    Floats scale_;
    Floats low_;
    Floats high_;
    Ints zero_;
    bool divides_;
};

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

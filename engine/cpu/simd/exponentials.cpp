// Softmax, Gelu and Swish, compiled once for each instruction set. All need the exponential of
// numbers up to 0 alone, which takes few steps. The polynomials are weighted minimax fits.
#include <algorithm>
#include <limits>
#include <numbers>

#include "engine/cpu/simd/simd.h"
#include "engine/cpu/simd/swish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/exponentials.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

// Added to a small number, it leaves the nearest integer plus 127 in the lowest bits.
constexpr float kRounder = 12582912.0F + 127;

HWY_INLINE Group affine(const Group& x, float slope, float offset) {
    return each([=](Floats v) HWY_ATTR { return hn::MulAdd(v, splat(slope), splat(offset)); }, x);
}

template <typename... Rest>
HWY_INLINE Group polynomial(const Group& x, float lowest, Rest... rest) {
    if constexpr (sizeof...(rest) == 1) {
        return affine(x, rest..., lowest);
    } else {
        return each([=](Floats p, Floats v) HWY_ATTR { return hn::MulAdd(p, v, splat(lowest)); },
                    polynomial(x, rest...), x);
    }
}

// x times 2 to the integer in `rounded`.
HWY_INLINE Floats scaled(Floats x, Floats rounded) {
    const hn::RebindToUnsigned<FloatTag> bits;
    return hn::Mul(x, hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, rounded))));
}

// NOLINTBEGIN(modernize-use-std-numbers): what looks like ln 2 differs from it on purpose

// Zero where the result would be denormal, because denormals slow down what follows.
HWY_INLINE Group exponential(Group x) {
    constexpr float kLowest = -88;  // rounds to the power that is zero
    constexpr float kLowestNormal = -86.9F;
    x = each(
        [](Floats v)
            HWY_ATTR { return hn::IfThenElse(hn::Lt(v, splat(kLowestNormal)), splat(kLowest), v); },
        x);
    const Group rounded = affine(x, std::numbers::log2e_v<float>, kRounder);
    const Group rest = each(
        [](Floats v, Floats r) HWY_ATTR {
            const Floats whole = hn::Sub(r, splat(kRounder));
            return hn::MulAdd(whole, splat(2.12194440e-4F),
                              hn::MulAdd(whole, splat(-0.693359375F), v));  // ln 2, in two parts
        },
        x, rounded);
    return each(
        [](Floats v, Floats r) HWY_ATTR { return scaled(v, r); },
        polynomial(rest, 1, 0.999999702F, 0.499991477F, 0.166676372F, 0.0418981202F, 0.0082902927F),
        rounded);
}

// The normal distribution's tail is 2 to a polynomial, within 2e-7. It counts as zero from 6 on.
HWY_INLINE Group gelu_of(const Group& x) {
    constexpr float kFarthest = 6;
    const Group logarithm =
        polynomial(each([](Floats v) HWY_ATTR { return hn::Min(hn::Abs(v), splat(kFarthest)); }, x),
                   -1, -1.15111315F, -0.459121972F, -0.0527963042F, 0.00753474515F,
                   -0.000515821856F, -2.52801547e-05F, 5.23530434e-06F);
    const Group rounded =
        each([](Floats v) HWY_ATTR { return hn::Add(v, splat(kRounder)); }, logarithm);
    const Group rest =
        each([](Floats v, Floats r) HWY_ATTR { return hn::Sub(v, hn::Sub(r, splat(kRounder))); },
             logarithm, rounded);
    return each(
        [](Floats v, Floats power, Floats r) HWY_ATTR {
            const Floats tail = hn::IfThenZeroElse(hn::Lt(v, splat(-kFarthest)), scaled(power, r));
            return hn::Mul(v, hn::IfThenElse(hn::Lt(v, splat(0)), tail, hn::Sub(splat(1), tail)));
        },
        x,
        polynomial(rest, 1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F,
                   0.00132647424F),
        rounded);
}

// NOLINTEND(modernize-use-std-numbers)

template <typename Function>
HWY_INLINE void map_groups(const float* in, float* out, size_t count, const Function& function) {
    constexpr size_t kSize = kGroupSize * kLanes;
    size_t i = 0;
    for (; i + kSize <= count; i += kSize) {
        store_group(function(load_group(in + i)), out + i);
    }
    if (i < count) {
        std::array<float, kSize> rest{};
        std::copy(in + i, in + count, rest.begin());
        store_group(function(load_group(rest.data())), rest.data());
        std::copy_n(rest.begin(), count - i, out + i);
    }
}

// Short rows are mostly tail, so that goes by single elements and not through a padded copy.
template <typename Vectors, typename Elements>
HWY_INLINE void walk(size_t length, const Vectors& vector, const Elements& element) {
    size_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
        vector(i);
    }
    for (size_t rest = 0; rest < length % kLanes; ++rest) {
        element(i + rest);
    }
}

HWY_INLINE void subtract_greatest(const float* in, float* out, size_t length) {
    float top = -std::numeric_limits<float>::infinity();
    Floats tops = splat(top);
    walk(
        length, [&](size_t i) HWY_ATTR { tops = hn::Max(tops, hn::LoadU(kFloats, in + i)); },
        [&](size_t i) { top = std::max(top, in[i]); });
    top = std::max(top, hn::GetLane(hn::MaxOfLanes(kFloats, tops)));
    walk(
        length,
        [&](size_t i) HWY_ATTR {
            hn::StoreU(hn::Sub(hn::LoadU(kFloats, in + i), splat(top)), kFloats, out + i);
        },
        [&](size_t i) { out[i] = in[i] - top; });
}

HWY_INLINE void divide_by_sum(float* row, size_t length) {
    const size_t whole = length - length % kLanes;
    float total =
        sum_over(whole, [&](size_t i, size_t) HWY_ATTR { return hn::LoadU(kFloats, row + i); });
    for (size_t rest = 0; rest < length % kLanes; ++rest) {
        total += row[whole + rest];
    }
    const float scale = 1 / total;
    walk(
        length,
        [&](size_t i) HWY_ATTR {
            hn::StoreU(hn::Mul(hn::LoadU(kFloats, row + i), splat(scale)), kFloats, row + i);
        },
        [&](size_t i) { row[i] *= scale; });
}

}  // namespace

void gelu_row(const float* in, float* out, size_t count) {
    map_groups(in, out, count, [](const Group& x) HWY_ATTR { return gelu_of(x); });
}

HWY_FLATTEN void swish_row(float alpha, const float* in, float* out, size_t count) {
    map_groups(in, out, count, [=](const Group& x) HWY_ATTR {
        const Group slope = each([=](Floats v) HWY_ATTR { return hn::Mul(v, splat(alpha)); }, x);
        const Group power =
            exponential(each([](Floats v) HWY_ATTR { return hn::Neg(hn::Abs(v)); }, slope));
        return each(
            [](Floats v, Floats s, Floats e) HWY_ATTR {
                return hn::Div(hn::IfThenElse(hn::Lt(s, splat(0)), hn::Mul(v, e), v),
                               hn::Add(splat(1), e));
            },
            x, slope, power);
    });
}

// Each step goes over several rows, as many as the first cache holds well.
void softmax_rows(const float* in, float* out, size_t length, size_t rows) {
    const size_t most = std::max<size_t>(2048 / length, 1) * length;
    for (size_t first = 0; first < rows * length; first += most) {
        const size_t end = std::min(first + most, rows * length);
        for (size_t row = first; row < end; row += length) {
            subtract_greatest(in + row, out + row, length);
        }
        map_groups(out + first, out + first, end - first,
                   [](const Group& x) HWY_ATTR { return exponential(x); });
        for (size_t row = first; row < end; row += length) {
            divide_by_sum(out + row, length);
        }
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(gelu_row);
HWY_EXPORT(swish_row);
HWY_EXPORT(softmax_rows);

void gelu(const float* in, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(gelu_row)(in, out, count);
}

void swish(float alpha, const float* in, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(swish_row)(alpha, in, out, count);
}

void softmax(const float* in, float* out, size_t length, size_t rows) {
    if (length > 0) {
        HWY_DYNAMIC_DISPATCH(softmax_rows)(in, out, length, rows);
    }
}

}  // namespace opscope::engine::simd
#endif

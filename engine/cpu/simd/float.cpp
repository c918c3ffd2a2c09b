// The floating-point routines of simd.h, compiled once for each instruction set.
#include <cmath>
#include <limits>

#include "engine/cpu/simd/simd.h"
#include "engine/cpu/simd/swish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/float.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

constexpr float kLargestAngle = 30000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Gives zero where the result would be denormal, because denormals slow down what follows.
HWY_INLINE Floats exponential(Floats x) {
    constexpr float kLowest = -87.33F;
    const Floats y = hn::Exp(kFloats, hn::Min(hn::Max(x, splat(kLowest)), splat(89.0F)));
    return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Lt(x, splat(kLowest)), y));
}

HWY_INLINE Floats sigmoid(Floats x) {
    return hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Neg(x))));
}

template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float lowest, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return splat(lowest);
    } else {
        return hn::MulAdd(polynomial(x, rest...), x, splat(lowest));
    }
}

// erfc(|x|) by Abramowitz and Stegun's formula 7.1.26, with an absolute error of 1.5e-7.
HWY_INLINE Floats erfc_of_magnitude(Floats x) {
    const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1)));
    const Floats series =
        polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
    return hn::Mul(hn::Mul(series, t), exponential(hn::Neg(hn::Mul(x, x))));
}

// Near zero the Taylor series takes over, to keep the relative error small too.
HWY_INLINE Floats error_function(Floats x) {
    const Floats series = polynomial(hn::Mul(x, x), 1.1283791671F, -0.3761263890F, 0.1128379167F,
                                     -0.0268661706F, 0.0052239776F, -0.0008548327F);
    return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), hn::Mul(series, x),
                          hn::CopySign(hn::Sub(splat(1), erfc_of_magnitude(x)), x));
}

// (1 + tanh u) / 2 is the sigmoid of 2u.
HWY_INLINE Floats gelu_tanh(Floats x) {
    return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), 1.5957691216F, 0.0713548163F))));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, x));
}

HWY_INLINE Floats hard_sigmoid(Floats x, float slope, float offset) {
    return clamp(hn::MulAdd(x, splat(slope), splat(offset)), splat(0), splat(1));
}

// exp(x) - 1, for x up to 0.
HWY_INLINE Floats exponential_less_one(Floats x) {
    return hn::Expm1(kFloats, hn::Min(hn::Max(x, splat(-30)), splat(0)));
}

HWY_INLINE Floats softplus(Floats x) {
    const Floats tail = hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x))));
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Add(hn::Max(x, splat(0)), tail));
}

// Highway's functions hold only from `low` to `high`. Other vectors take the plain form.
template <typename Function>
HWY_INLINE void map_within(float low, float high, const Activation& plain, const float* in,
                           float* out, size_t count, const Function& function) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats x = hn::IfThenElse(hn::FirstN(kFloats, n), load(kFloats, in + i, n), splat(1));
        if (hn::AllTrue(kFloats, hn::And(hn::Gt(x, splat(low)), hn::Lt(x, splat(high))))) {
            store(kFloats, function(x), out + i, n);
            return;
        }
        for (size_t lane = i; lane < i + n; ++lane) {
            out[lane] = static_cast<float>(plain(in[lane]));
        }
    });
}

template <typename Function>
HWY_INLINE void map_row(const float* in, float* out, size_t count, const Function& function) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        store(kFloats, function(load(kFloats, in + i, n)), out + i, n);
    });
}

template <typename Function>
HWY_INLINE void combine_rows(const float* a, size_t a_step, const float* b, size_t b_step,
                             float* out, size_t count, const Function& function) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats x = a_step == 0 ? splat(*a) : load(kFloats, a + i, n);
        const Floats y = b_step == 0 ? splat(*b) : load(kFloats, b + i, n);
        store(kFloats, function(x, y), out + i, n);
    });
}

}  // namespace

int64_t target_row() {
    return HWY_TARGET;
}

void arithmetic_row(Arithmetic op, const float* a, size_t a_step, const float* b, size_t b_step,
                    float* out, size_t count) {
    const auto apply = [&](const auto& function)
                           HWY_ATTR { combine_rows(a, a_step, b, b_step, out, count, function); };
    switch (op) {
        case Arithmetic::Add:
            return apply([](Floats x, Floats y) HWY_ATTR { return hn::Add(x, y); });
        case Arithmetic::Sub:
            return apply([](Floats x, Floats y) HWY_ATTR { return hn::Sub(x, y); });
        case Arithmetic::Mul:
            return apply([](Floats x, Floats y) HWY_ATTR { return hn::Mul(x, y); });
        case Arithmetic::Div:
            return apply([](Floats x, Floats y) HWY_ATTR { return hn::Div(x, y); });
    }
}

void activate_row(const Activation& activation, const float* in, float* out, size_t count) {
    using Kind = Activation::Kind;
    const float alpha = activation.alpha;
    const float beta = activation.beta;
    const auto apply = [&](const auto& function) HWY_ATTR { map_row(in, out, count, function); };
    switch (activation.kind) {
        case Kind::None: return apply([](Floats x) HWY_ATTR { return x; });
        case Kind::Relu:
            return apply([](Floats x)
                             HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, splat(0)), x); });
        case Kind::LeakyRelu:
            return apply([=](Floats x) HWY_ATTR {
                return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(alpha)), x);
            });
        case Kind::Clip:
            return apply([=](Floats x) HWY_ATTR { return clamp(x, splat(alpha), splat(beta)); });
        case Kind::HardSigmoid:
            return apply([=](Floats x) HWY_ATTR { return hard_sigmoid(x, alpha, beta); });
        case Kind::HardSwish:
            return apply([](Floats x)
                             HWY_ATTR { return hn::Mul(x, hard_sigmoid(x, 1.0F / 6, 0.5F)); });
        case Kind::Gelu: return gelu(in, out, count);
        case Kind::GeluTanh: return apply([](Floats x) HWY_ATTR { return gelu_tanh(x); });
        case Kind::Sigmoid: return apply([](Floats x) HWY_ATTR { return sigmoid(x); });
        case Kind::Tanh: return apply([](Floats x) HWY_ATTR { return hyperbolic_tangent(x); });
        case Kind::Erf: return apply([](Floats x) HWY_ATTR { return error_function(x); });
        case Kind::Exp: return apply([](Floats x) HWY_ATTR { return exponential(x); });
        case Kind::Elu:
            return apply([=](Floats x) HWY_ATTR {
                return hn::IfThenElse(hn::Lt(x, splat(0)),
                                      hn::Mul(exponential_less_one(x), splat(alpha)), x);
            });
        case Kind::Swish: return swish(alpha, in, out, count);
        case Kind::Softplus: return apply([](Floats x) HWY_ATTR { return softplus(x); });
        case Kind::Log:
            return map_within(1e-37F, kInfinity, activation, in, out, count,
                              [](Floats x) HWY_ATTR { return hn::Log(kFloats, x); });
        case Kind::Sin:
            return map_within(-kLargestAngle, kLargestAngle, activation, in, out, count,
                              [](Floats x) HWY_ATTR { return hn::Sin(kFloats, x); });
        case Kind::Cos:
            return map_within(-kLargestAngle, kLargestAngle, activation, in, out, count,
                              [](Floats x) HWY_ATTR { return hn::Cos(kFloats, x); });
        default:
            for (size_t i = 0; i < count; ++i) {
                out[i] = static_cast<float>(activation(in[i]));
            }
    }
}

void scale_shift_row(const float* in, const float* scale, const float* shift, float* out,
                     size_t count) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats y = hn::MulAdd(load(kFloats, in + i, n), load(kFloats, scale + i, n),
                                    load(kFloats, shift + i, n));
        store(kFloats, y, out + i, n);
    });
}

void weighted_sum_row(const float* const* rows, const float* weights, size_t count, float* out,
                      size_t width) {
    for_each_vector(width, [&](size_t i, size_t n) HWY_ATTR {
        Floats sum = hn::Zero(kFloats);
        for (size_t row = 0; row < count; ++row) {
            sum = hn::MulAdd(load(kFloats, rows[row] + i, n), splat(weights[row]), sum);
        }
        store(kFloats, sum, out + i, n);
    });
}

Moments layer_norm_row(const float* in, const float* scale, const float* bias, float epsilon,
                       float* out, size_t count) {
    const auto size = static_cast<float>(count);
    const float mean =
        sum_over(count, [&](size_t i, size_t n) HWY_ATTR { return load(kFloats, in + i, n); }) /
        size;
    const auto centred = [&](size_t i, size_t n)
                             HWY_ATTR { return hn::Sub(load(kFloats, in + i, n), splat(mean)); };
    const float squares = sum_over(
        count, [&](size_t i, size_t n) HWY_ATTR { return hn::Mul(centred(i, n), centred(i, n)); });
    const float inverse = 1 / std::sqrt(squares / size + epsilon);
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats shift = bias == nullptr ? splat(0) : load(kFloats, bias + i, n);
        const Floats unit = hn::Mul(centred(i, n), splat(inverse));
        store(kFloats, hn::MulAdd(unit, load(kFloats, scale + i, n), shift), out + i, n);
    });
    return {mean, inverse};
}

// NaN wins, which Max does not promise.
HWY_INLINE void careful_max_of_rows(const float* const* rows, size_t count, float* out,
                                    size_t first, size_t end) {
    for_each_vector(end - first, [&](size_t i, size_t n) HWY_ATTR {
        Floats top = splat(count == 0 ? std::numeric_limits<float>::lowest() : -kInfinity);
        auto spoiled = hn::FirstN(kFloats, 0);
        for (size_t row = 0; row < count; ++row) {
            const Floats x = load(kFloats, rows[row] + first + i, n);
            top = hn::Max(top, x);
            spoiled = hn::Or(spoiled, hn::IsNaN(x));
        }
        store(kFloats, hn::IfThenElse(spoiled, splat(NAN), top), out + first + i, n);
    });
}

// A sum beside the maximum shows whether there may be a NaN, for less than a test of each element.
void max_of_rows_row(const float* const* rows, size_t count, float* out, size_t width) {
    constexpr size_t kStep = kGroupSize * kLanes;
    size_t done = 0;
    for (; count > 0 && done + kStep <= width; done += kStep) {
        Group top = load_group(rows[0] + done);
        Group sum = top;
        for (size_t row = 1; row < count; ++row) {
            const Group x = load_group(rows[row] + done);
            top = each([](Floats a, Floats b) HWY_ATTR { return hn::Max(a, b); }, top, x);
            sum = each([](Floats a, Floats b) HWY_ATTR { return hn::Add(a, b); }, sum, x);
        }
        const Floats total = hn::Add(hn::Add(sum.vectors[0], sum.vectors[1]),
                                     hn::Add(sum.vectors[2], sum.vectors[3]));
        if (hn::AllFalse(kFloats, hn::IsNaN(total))) {
            store_group(top, out + done);
        } else {
            careful_max_of_rows(rows, count, out, done, done + kStep);
        }
    }
    careful_max_of_rows(rows, count, out, done, width);
}

void sum_of_rows_row(const float* const* rows, size_t count, float scale, float* out,
                     size_t width) {
    for_each_vector(width, [&](size_t i, size_t n) HWY_ATTR {
        Floats sum = splat(0);
        for (size_t row = 0; row < count; ++row) {
            sum = hn::Add(sum, load(kFloats, rows[row] + i, n));
        }
        store(kFloats, hn::Mul(sum, splat(scale)), out + i, n);
    });
}

void dot_of_rows_row(const float* const* rows, const float* const* weights, size_t count,
                     float* out, size_t width) {
    for_each_vector(width, [&](size_t i, size_t n) HWY_ATTR {
        Floats sum = splat(0);
        for (size_t row = 0; row < count; ++row) {
            sum = hn::MulAdd(load(kFloats, rows[row] + i, n), load(kFloats, weights[row] + i, n),
                             sum);
        }
        store(kFloats, sum, out + i, n);
    });
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(target_row);
HWY_EXPORT(arithmetic_row);
HWY_EXPORT(activate_row);
HWY_EXPORT(scale_shift_row);
HWY_EXPORT(weighted_sum_row);
HWY_EXPORT(layer_norm_row);
HWY_EXPORT(max_of_rows_row);
HWY_EXPORT(sum_of_rows_row);
HWY_EXPORT(dot_of_rows_row);

std::string target_name() {
    return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target_row)());
}

void arithmetic(Arithmetic op, const float* a, size_t a_step, const float* b, size_t b_step,
                float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(arithmetic_row)(op, a, a_step, b, b_step, out, count);
}

void activate(const Activation& activation, const float* in, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(activate_row)(activation, in, out, count);
}

void scale_shift(const float* in, const float* scale, const float* shift, float* out,
                 size_t count) {
    HWY_DYNAMIC_DISPATCH(scale_shift_row)(in, scale, shift, out, count);
}

void weighted_sum(const float* const* rows, const float* weights, size_t count, float* out,
                  size_t width) {
    HWY_DYNAMIC_DISPATCH(weighted_sum_row)(rows, weights, count, out, width);
}

Moments layer_norm(const float* in, const float* scale, const float* bias, float epsilon,
                   float* out, size_t count) {
    return HWY_DYNAMIC_DISPATCH(layer_norm_row)(in, scale, bias, epsilon, out, count);
}

void max_of_rows(const float* const* rows, size_t count, float* out, size_t width) {
    HWY_DYNAMIC_DISPATCH(max_of_rows_row)(rows, count, out, width);
}

void sum_of_rows(const float* const* rows, size_t count, float scale, float* out, size_t width) {
    HWY_DYNAMIC_DISPATCH(sum_of_rows_row)(rows, count, scale, out, width);
}

void dot_of_rows(const float* const* rows, const float* const* weights, size_t count, float* out,
                 size_t width) {
    HWY_DYNAMIC_DISPATCH(dot_of_rows_row)(rows, weights, count, out, width);
}

}  // namespace opscope::engine::simd
#endif

// Reading and writing elements on the device, alone or in packs that move in one instruction.
#pragma once

#include <cuda_fp16.h>

#include "engine/cuda/library/threads.h"

namespace opscope::gpu {

template <typename T, int Width>
struct alignas(sizeof(T) * Width) Pack {
    std::array<T, Width> lanes;
};

/// How many fill the widest load.
template <typename T>
inline constexpr int kFullPack = 16 / sizeof(T);

template <int Width, typename T>
__device__ Pack<T, Width> load_pack(const T* from) {
    return *reinterpret_cast<const Pack<T, Width>*>(from);
}

template <typename T, int Width>
__device__ void store_pack(T* to, const Pack<T, Width>& pack) {
    *reinterpret_cast<Pack<T, Width>*>(to) = pack;
}

/// Types of storage that have no arithmetic here.
enum class Half : uint16_t {};
enum class Brain : uint16_t {};
enum class Truth : uint8_t {};

/// To float or int64_t.
template <typename Value, typename T>
__device__ Value widened(T stored) {
    if constexpr (std::is_same_v<T, Half>) {
        return static_cast<Value>(__half2float(__ushort_as_half(static_cast<uint16_t>(stored))));
    } else if constexpr (std::is_same_v<T, Brain>) {
        return static_cast<Value>(__uint_as_float(static_cast<uint32_t>(stored) << 16U));
    } else {
        return static_cast<Value>(stored);  // NOLINT(bugprone-signed-char-misuse): it is a number
    }
}

/// A float rounds to the nearest even, or in an integer is cut off and saturates, with NaN as 0.
/// An integer wraps.
template <typename T, typename Value>
__device__ T narrowed(Value value) {
    if constexpr (std::is_same_v<T, Half>) {
        return static_cast<Half>(__half_as_ushort(__float2half_rn(static_cast<float>(value))));
    } else if constexpr (std::is_same_v<T, Brain>) {
        const auto bits = __float_as_uint(static_cast<float>(value));
        const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
        return static_cast<Brain>(is_nan ? 0x7FC0U : (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
    } else if constexpr (std::is_same_v<T, Truth>) {
        return static_cast<Truth>(value != 0);
    } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Value>) {
        constexpr T kLeast = std::numeric_limits<T>::min();
        constexpr T kMost = std::numeric_limits<T>::max();
        if (value >= static_cast<Value>(kMost)) {
            return kMost;
        }
        if (value <= static_cast<Value>(kLeast)) {
            return kLeast;
        }
        return isnan(value) ? T{} : static_cast<T>(value);
    } else {
        return static_cast<T>(value);
    }
}

/// Calls `visitor` with a zero of the type of storage. All threads take the same branch, so one
/// kernel serves every type at little cost.
template <typename Visitor>
__device__ void visit_type(Type type, const Visitor& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (type) {
        case Type::F32: return visitor(float{});
        case Type::F16: return visitor(Half{});
        case Type::BF16: return visitor(Brain{});
        case Type::U8: return visitor(uint8_t{});
        case Type::I8: return visitor(int8_t{});
        case Type::I32: return visitor(int32_t{});
        case Type::I64: return visitor(int64_t{});
        case Type::Bool: return visitor(Truth{});
    }
    // NOLINTEND(bugprone-branch-clone)
}

/// Both pass NaN on.
template <typename Value>
__device__ Value greatest(Value a, Value b) {
    return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

template <typename Value>
__device__ Value least(Value a, Value b) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

/// round(x) + zero, with NaN as 0.
__device__ inline float level_of(float x, float zero) {
    return (isnan(x) ? 0 : rintf(x)) + zero;
}

__device__ inline float activated(const Activation& activation, float x) {
    using Kind = Activation::Kind;
    const float alpha = activation.alpha;
    const float beta = activation.beta;
    switch (activation.kind) {
        case Kind::None: break;
        case Kind::Relu: return x < 0 ? 0 : x;
        case Kind::LeakyRelu: return x < 0 ? alpha * x : x;
        case Kind::Clip: return least(greatest(x, alpha), beta);
        case Kind::HardSigmoid: return least(greatest(alpha * x + beta, 0.0F), 1.0F);
        case Kind::HardSwish: return x * least(greatest(x * (1.0F / 6) + 0.5F, 0.0F), 1.0F);
        case Kind::Gelu: return x * erfcf(x * -0.70710678F) / 2;
        case Kind::GeluTanh: return x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))) / 2;
        case Kind::Sigmoid: return 1 / (1 + expf(-x));
        case Kind::Tanh: return tanhf(x);
        case Kind::Erf: return erff(x);
        case Kind::Exp: return expf(x);
        case Kind::Elu: return x < 0 ? alpha * expm1f(x) : x;
        case Kind::Swish: return x / (1 + expf(-alpha * x));
        case Kind::Softplus: return greatest(x, 0.0F) + log1pf(expf(-fabsf(x)));
        case Kind::Softsign: return x / (1 + fabsf(x));
        case Kind::Log: return logf(x);
        case Kind::Sin: return sinf(x);
        case Kind::Cos: return cosf(x);
        case Kind::Affine: return alpha * x + beta;
        case Kind::ScaledTanh: return alpha * tanhf(beta * x);
        case Kind::ThresholdedRelu: return x > alpha ? x : 0;
    }
    return x;
}

/// For Sigmoid and Tanh, `v` is the result. The kinds that are left out have formulas instead.
__device__ inline float slope_of(const Activation& activation, float v) {
    using Kind = Activation::Kind;
    const float alpha = activation.alpha;
    const float beta = activation.beta;
    const auto between = [&](float x, float low, float high) { return x > low && x < high; };
    const auto gated = [&](float x, float inner_slope) {  // of v sigmoid(x)
        const float gate = 1 / (1 + expf(-x));
        return gate * (1 + v * (1 - gate) * inner_slope);
    };
    switch (activation.kind) {
        case Kind::Affine: return alpha;
        case Kind::Relu: return v > 0 ? 1 : 0;
        case Kind::LeakyRelu: return v > 0 ? 1 : alpha;
        case Kind::ThresholdedRelu: return v > alpha ? 1 : 0;
        case Kind::Clip: return between(v, alpha, beta) ? 1 : 0;
        case Kind::HardSigmoid: return between(alpha * v + beta, 0, 1) ? alpha : 0;
        case Kind::HardSwish: return between(v, -3, 3) ? v / 3 + 0.5F : static_cast<float>(v > 0);
        case Kind::Sigmoid: return v * (1 - v);
        case Kind::Tanh: return 1 - v * v;
        case Kind::Gelu: return erfcf(v * -0.70710678F) / 2 + v * 0.39894228F * expf(v * v / -2);
        case Kind::GeluTanh:
            return gated(v * (1.5957691F + 0.07135482F * v * v), 1.5957691F + 0.21406445F * v * v);
        case Kind::Swish: return gated(alpha * v, alpha);
        case Kind::Softsign: return 1 / ((1 + fabsf(v)) * (1 + fabsf(v)));
        case Kind::Softplus: return 1 / (1 + expf(-v));
        case Kind::Elu: return v > 0 ? 1 : alpha * expf(v);
        case Kind::ScaledTanh: return alpha * beta * (1 - tanhf(beta * v) * tanhf(beta * v));
        default: return 1;
    }
}

}  // namespace opscope::gpu

// Broadcasting arithmetic, comparisons, logic and selection.
#include <cmath>

#include "engine/cpu/simd/simd.h"
#include "engine/ops/elementwise/broadcasting.h"

namespace opscope::engine {
namespace {

template <simd::Arithmetic Op>
void vector_row(const Row& row) {
    simd::arithmetic(Op, row.at<float>(1), row.step[1], row.at<float>(2), row.step[2],
                     row.at<float>(0), row.count);
}

template <typename T>
void select_row(const Row& row) {
    T* out = row.at<T>(0);
    const auto* condition = row.at<uint8_t>(1);
    const T* yes = row.at<T>(2);
    const T* no = row.at<T>(3);
    const auto loop = [=, count = row.count](auto condition_step, auto yes_step, auto no_step) {
        for (int64_t i = 0; i < count; ++i) {
            const T a = yes[i * yes_step];
            const T b = no[i * no_step];
            out[i] = condition[i * condition_step] != 0 ? a : b;
        }
    };
    using Steps = std::array<int64_t, 3>;
    const Steps steps{row.step[1], row.step[2], row.step[3]};
    if (steps == Steps{1, 0, 1}) {
        loop(StepOne{}, StepZero{}, StepOne{});
    } else if (steps == Steps{1, 1, 0}) {
        loop(StepOne{}, StepOne{}, StepZero{});
    } else {
        loop(steps[0], steps[1], steps[2]);
    }
}

Types infer_arithmetic(const Context& context) {
    const DType dtype = context.in(0).dtype;
    require(is_float(dtype) || is_integer(dtype), "takes numbers, not {}", name_of(dtype));
    context.expect_dtype(dtype);
    return broadcast_to(dtype, context);
}

Types infer_bitwise(const Context& context) {
    require(is_integer(context.in(0).dtype), "takes integers, not {}",
            name_of(context.in(0).dtype));
    return infer_arithmetic(context);
}

Types infer_predicate(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    return broadcast_to(DType::Bool, context);
}

Types infer_logical(const Context& context) {
    context.expect_dtype(DType::Bool);
    return broadcast_to(DType::Bool, context);
}

Types infer_where(const Context& context) {
    require(context.in(0).dtype == DType::Bool, "the condition must be boolean");
    context.expect_dtype(context.in(1).dtype, 1);
    return broadcast_to(context.in(1).dtype, context);
}

template <typename Function>
RowFunction same_type_row(DType dtype) {
    return visit_dtype(dtype, []<typename T>(T) { return &binary_row<T, T, Function>; });
}

template <typename Function>
Kernel prepare_binary(const Context& context) {
    return row_kernel(context, same_type_row<Function>(context.out().dtype));
}

template <typename Function, simd::Arithmetic Op>
Kernel prepare_arithmetic(const Context& context) {
    const StridedLoop loop = broadcast_loop(context);
    if (context.out().dtype == DType::F32 && loop.row_step(1) <= 1 && loop.row_step(2) <= 1) {
        return row_kernel(context, vector_row<Op>, "simd:broadcast");
    }
    return prepare_binary<Function>(context);
}

template <typename Function>
Kernel prepare_comparison(const Context& context) {
    return row_kernel(context, visit_dtype(context.in(0).dtype, []<typename T>(T) {
                          return &binary_row<uint8_t, T, Function>;
                      }));
}

Kernel prepare_equal(const Context& context) {
    return context.in(0).dtype == DType::String
               ? row_kernel(context, binary_row<uint8_t, uint64_t, std::equal_to<>>)
               : prepare_comparison<std::equal_to<>>(context);
}

template <typename Function>
Kernel prepare_logical(const Context& context) {
    return row_kernel(context, binary_row<uint8_t, uint8_t, Function>);
}

// Bits are the same in a signed and an unsigned type.
template <typename Function>
Kernel prepare_bitwise(const Context& context) {
    return row_kernel(context, visit_size(context.out().dtype, []<typename T>(T) -> RowFunction {
                          if constexpr (std::is_integral_v<T>) {
                              return &binary_row<T, T, Function>;
                          }
                          return nullptr;
                      }));
}

using Differ = decltype([](auto a, auto b) { return (a != 0) != (b != 0); });
using Leaky = decltype([]<typename T>(T x, T slope) { return x < T{} ? Times{}(x, slope) : x; });
using ShiftLeft = decltype([]<typename T>(T x, T by) { return by < 64 ? uint64_t{x} << by : 0; });
using ShiftRight = decltype([]<typename T>(T x, T by) { return by < 64 ? uint64_t{x} >> by : 0; });
using ShiftRightSigned = decltype([]<typename T>(T x, T by) {
    return static_cast<std::make_signed_t<T>>(x) >> std::min<uint64_t>(by, 8 * sizeof(T) - 1);
});

// With the sign of the dividend, or else that of the divisor. Modulo zero, an integer gives zero.
template <bool AsDividend>
struct Remainder {
    template <typename T>
    T operator()(T a, T b) const {
        T rest{};
        if constexpr (std::is_floating_point_v<T>) {
            rest = std::fmod(a, b);
            rest = !AsDividend && rest == 0 ? std::copysign(rest, b) : rest;
        } else if (b != 0) {
            rest = Minus{}(a, Times{}(Over{}(a, b), b));
        }
        const bool wraps = !AsDividend && rest != 0 && std::signbit(rest) != std::signbit(b);
        return wraps ? Plus{}(rest, b) : rest;
    }
};

struct Power {
    template <typename T>
    T operator()(T base, T exponent) const {
        if constexpr (std::is_floating_point_v<T>) {
            return std::pow(base, exponent);
        } else {
            T result = 1;
            for (auto bits = convert<uint64_t>(exponent); bits != 0; bits >>= 1U) {
                result = (bits & 1U) != 0 ? Times{}(result, base) : result;
                base = Times{}(base, base);
            }
            return result;
        }
    }
};

Kernel prepare_modulo(const Context& context) {
    return context.attributes().flag("fmod") ? prepare_binary<Remainder<true>>(context)
                                             : prepare_binary<Remainder<false>>(context);
}

Kernel prepare_shift(const Context& context) {
    if (context.attributes().choice("direction", "LEFT RIGHT") == 0) {
        return prepare_bitwise<ShiftLeft>(context);
    }
    return is_signed(context.out().dtype) ? prepare_bitwise<ShiftRightSigned>(context)
                                          : prepare_bitwise<ShiftRight>(context);
}

Kernel prepare_where(const Context& context) {
    return row_kernel(
        context, visit_size(context.out().dtype, []<typename T>(T) { return &select_row<T>; }));
}

Symbols expand_power(const Expansion& node) {
    const Symbol& base = node.in(0);
    const Symbol& exponent = node.in(1);
    if (node.attributes().has("axis")) {
        return expand_old_broadcast(node);
    }
    if (!is_float(base.dtype())) {
        // A negative or fractional power of an integer is rounded toward zero.
        const Symbol real = make("Pow", {base.cast(DType::F64), exponent}).cast(base.dtype());
        if (is_float(exponent.dtype())) {
            return {real};
        }
        const Symbol whole = make("IntegerPow", {base, exponent.cast(base.dtype())});
        return {where(make("Less", {exponent, exponent.scalar(0)}), real, whole)};
    }
    if (exponent.is_constant() && exponent.count() == 1 && exponent.rank() <= base.rank() &&
        (exponent.number() == 2 || exponent.number() == 3)) {
        return {exponent.number() == 2 ? base * base : base * base * base};
    }
    if (exponent.dtype() == base.dtype()) {
        return {};
    }
    return node.again({base, exponent.cast(base.dtype())}, {});
}

// Before opset 7, a vector of slopes lay along the channels.
Symbols expand_prelu(const Expansion& node) {
    if (node.opset() >= 7 || node.in(1).rank() != 1 || node.in(0).rank() <= 2) {
        return {};
    }
    return node.again({node.in(0), node.in(1).along(1, node.in(0).rank())}, {});
}

Symbol chained(std::string_view op, const Expansion& node) {
    Symbol result = node.in(0);
    for (size_t i = 1; i < node.inputs().size(); ++i) {
        result = make(op, {result, node.in(i)});
    }
    return result;
}

Symbols expand_extreme(const Expansion& node) {
    return node.inputs().size() == 2 ? Symbols{} : Symbols{chained(node.op(), node)};
}

Symbols expand_sum(const Expansion& node) {
    return {chained("Add", node)};
}

Symbols expand_mean(const Expansion& node) {
    return {chained("Add", node) / static_cast<double>(node.inputs().size())};
}

Symbols expand_not(const Expansion& node) {
    return {make("Xor", {node.in(0), node.in(0).scalar(1)})};
}

Symbols expand_complement(const Expansion& node) {
    return {make("BitwiseXor", {node.in(0), node.integer(-1).cast(node.in(0).dtype())})};
}

constexpr Operator binary(std::string_view name, Types (*infer)(const Context&),
                          Kernel (*prepare)(const Context&)) {
    return elementwise_row(name, 2, infer, prepare, "axis broadcast").with(expand_old_broadcast);
}

using simd::Arithmetic;

constexpr auto kElementwiseOperators = std::to_array<Operator>({
    binary("Add", infer_arithmetic, prepare_arithmetic<Plus, Arithmetic::Add>),
    binary("And", infer_logical, prepare_logical<std::logical_and<>>),
    elementwise_row("BitShift", 2, infer_bitwise, prepare_shift, "direction"),
    elementwise_row("BitwiseAnd", 2, infer_bitwise, prepare_bitwise<std::bit_and<>>),
    composite("BitwiseNot", 1, 1, "", expand_complement),
    elementwise_row("BitwiseOr", 2, infer_bitwise, prepare_bitwise<std::bit_or<>>),
    elementwise_row("BitwiseXor", 2, infer_bitwise, prepare_bitwise<std::bit_xor<>>),
    binary("Div", infer_arithmetic, prepare_arithmetic<Over, Arithmetic::Div>),
    binary("Equal", infer_predicate, prepare_equal),
    binary("Greater", infer_predicate, prepare_comparison<std::greater<>>),
    binary("GreaterOrEqual", infer_predicate, prepare_comparison<std::greater_equal<>>),
    binary("IntegerPow", infer_bitwise, prepare_binary<Power>).hidden(),
    binary("Less", infer_predicate, prepare_comparison<std::less<>>),
    binary("LessOrEqual", infer_predicate, prepare_comparison<std::less_equal<>>),
    elementwise_row("Max", kAnyNumber, infer_arithmetic, prepare_binary<Greatest>)
        .with(expand_extreme),
    composite("Mean", 1, kAnyNumber, "", expand_mean, Takes::WideTypes),
    elementwise_row("Min", kAnyNumber, infer_arithmetic, prepare_binary<Least>)
        .with(expand_extreme),
    elementwise_row("Mod", 2, infer_arithmetic, prepare_modulo, "fmod"),
    binary("Mul", infer_arithmetic, prepare_arithmetic<Times, Arithmetic::Mul>),
    composite("Not", 1, 1, "", expand_not),
    binary("Or", infer_logical, prepare_logical<std::logical_or<>>),
    binary("Pow", infer_arithmetic, prepare_binary<Power>).with(expand_power),
    elementwise_row("PRelu", 2, infer_arithmetic, prepare_binary<Leaky>).with(expand_prelu),
    binary("Sub", infer_arithmetic, prepare_arithmetic<Minus, Arithmetic::Sub>),
    composite("Sum", 1, kAnyNumber, "", expand_sum, Takes::WideTypes),
    elementwise_row("Where", 3, infer_where, prepare_where).with(Takes::AnyType),
    binary("Xor", infer_logical, prepare_logical<Differ>),
});

}  // namespace

std::span<const Operator> elementwise_operators() {
    return kElementwiseOperators;
}

}  // namespace opscope::engine

// Functions of one element that the C library or a plain loop computes.
#include <cmath>

#include "engine/ops/elementwise/broadcasting.h"

namespace opscope::engine {
namespace {

Types infer_number(const Context& context) {
    const DType dtype = context.in(0).dtype;
    require(is_float(dtype) || is_integer(dtype), "takes numbers, not {}", name_of(dtype));
    return {context.in(0)};
}

Types infer_floating(const Context& context) {
    require(is_float(context.in(0).dtype), "takes floating-point numbers, not {}",
            name_of(context.in(0).dtype));
    return {context.in(0)};
}

template <typename Function>
constexpr Operator of_numbers(std::string_view name, Function /*function*/) {
    return elementwise_row(name, 1, infer_number, [](const Context& context) {
        return row_kernel(context,
                          visit_dtype(context.in(0).dtype,
                                      []<typename T>(T) { return &unary_row<T, T, Function>; }),
                          "loop:map");
    });
}

template <typename Function>
constexpr Operator of_floats(std::string_view name, Function /*function*/) {
    return elementwise_row(name, 1, infer_floating, [](const Context& context) {
        return row_kernel(context,
                          context.in(0).dtype == DType::F32 ? unary_row<float, float, Function>
                                                            : unary_row<double, double, Function>,
                          "loop:map");
    });
}

constexpr auto kNegative = []<typename T>(T x) {
    return std::is_integral_v<T> ? Minus{}(T{0}, x) : Times{}(static_cast<T>(-1), x);
};

Symbols expand_is_nan(const Expansion& node) {
    return {make("Equal", {node.in(0), node.in(0)}).map("Not")};
}

Symbols expand_is_infinite(const Expansion& node) {
    const Symbol& x = node.in(0);
    const bool positive = node.attributes().flag("detect_positive", true);
    const bool negative = node.attributes().flag("detect_negative", true);
    if (positive && negative) {
        return {make("Equal", {x.map("Abs"), x.scalar(INFINITY)})};
    }
    const double sought = negative ? -INFINITY : NAN;  // nothing equals NaN
    return {make("Equal", {x, x.scalar(positive ? INFINITY : sought)})};
}

constexpr auto kMathOperators = std::to_array<Operator>({
    of_numbers("Abs", [](auto x) { return std::signbit(x) ? kNegative(x) : x; }),
    of_floats("Acos", [](auto x) { return std::acos(x); }),
    of_floats("Acosh", [](auto x) { return std::acosh(x); }),
    of_floats("Asin", [](auto x) { return std::asin(x); }),
    of_floats("Asinh", [](auto x) { return std::asinh(x); }),
    of_floats("Atan", [](auto x) { return std::atan(x); }),
    of_floats("Atanh", [](auto x) { return std::atanh(x); }),
    of_floats("Ceil", [](auto x) { return std::ceil(x); }),
    of_floats("Cosh", [](auto x) { return std::cosh(x); }),
    of_floats("Expm1", [](auto x) { return std::expm1(x); }),
    of_floats("Floor", [](auto x) { return std::floor(x); }),
    composite("IsInf", 1, 1, "detect_negative detect_positive", expand_is_infinite,
              Takes::WideTypes),
    composite("IsNaN", 1, 1, "", expand_is_nan, Takes::WideTypes),
    of_floats("Log1p", [](auto x) { return std::log1p(x); }),
    of_numbers("Neg", kNegative),
    of_floats("Reciprocal", [](auto x) { return 1 / x; }),
    of_floats("Round", [](auto x) { return std::nearbyint(x); }),
    of_numbers("Sign",
               []<typename T>(T x) {
                   const T unit = std::signbit(x) ? static_cast<T>(-1) : T{1};
                   return x == 0 || std::isnan(x) ? x : unit;
               }),
    of_floats("Sinh", [](auto x) { return std::sinh(x); }),
    of_floats("Sqrt", [](auto x) { return std::sqrt(x); }),
    of_floats("Tan", [](auto x) { return std::tan(x); }),
});

}  // namespace

std::span<const Operator> math_operators() {
    return kMathOperators;
}

}  // namespace opscope::engine

// Broadcasting arithmetic, comparisons, selection and casts, for every element type.
#include <array>
#include <cmath>

#include "engine/core/scalar.h"
#include "engine/kernels/simd.h"
#include "engine/kernels/strided.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

using One = std::integral_constant<int64_t, 1>;
using Zero = std::integral_constant<int64_t, 0>;

// The output of a row is always contiguous, since the loop follows its memory order.
template <typename Out, typename In, typename Function>
void unary_row(const Row& row) {
    Out* out = row.at<Out>(0);
    const In* in = row.at<In>(1);
    for (int64_t i = 0, count = row.count; i < count; ++i) {
        out[i] = convert<Out>(Function{}(in[i]));
    }
}

template <typename Out, typename A, typename B, typename Function>
void binary_row(const Row& row) {
    Out* out = row.at<Out>(0);
    const A* a = row.at<A>(1);
    const B* b = row.at<B>(2);
    const int64_t a_step = row.step[1];
    const int64_t b_step = row.step[2];
    for (int64_t i = 0, count = row.count; i < count; ++i) {
        out[i] = convert<Out>(Function{}(a[i * a_step], b[i * b_step]));
    }
}

template <simd::Arithmetic Op>
void vector_row(const Row& row) {
    simd::arithmetic(Op, row.at<float>(1), row.step[1], row.at<float>(2), row.step[2],
                     row.at<float>(0), row.count);
}

void square_row(const Row& row) {
    simd::arithmetic(simd::Arithmetic::Mul, row.at<float>(1), 1, row.at<float>(1), 1,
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
    // Steps that are known at compile time let the usual forms vectorise.
    using Steps = std::array<int64_t, 3>;
    const Steps steps{row.step[1], row.step[2], row.step[3]};
    if (steps == Steps{1, 0, 1}) {
        loop(One{}, Zero{}, One{});
    } else if (steps == Steps{1, 1, 0}) {
        loop(One{}, One{}, Zero{});
    } else {
        loop(steps[0], steps[1], steps[2]);
    }
}

StridedLoop broadcast_loop(const Context& context, const Types& inputs) {
    const TensorType& out = context.out();
    std::vector<Access> operands{{out.dtype, out.strides()}};
    for (const TensorType& input : inputs) {
        operands.push_back({input.dtype, input.broadcast_strides(out.rank())});
    }
    return {out.shape, operands, context.index()};
}

StridedLoop broadcast_loop(const Context& context) {
    Types inputs;
    for (int i = 0; i < context.input_count(); ++i) {
        inputs.push_back(context.in(i));
    }
    return broadcast_loop(context, inputs);
}

Kernel row_kernel(const Context& context, RowFunction row,
                  std::string_view name = "loop:broadcast") {
    return {
        .implementation = indexed_name(name, context.index()),
        .run = [row, loop = broadcast_loop(context)](
                   const Buffers& io) { loop.run(row, io.out(), {io.in(0), io.in(1), io.in(2)}); },
        .keys = {"index"}};
}

Types broadcast_to(DType dtype, const Context& context) {
    Shape shape;
    for (int i = 0; i < context.input_count(); ++i) {
        shape = broadcast_shapes(shape, context.in(i).shape);
    }
    return {{dtype, shape}};
}

Types infer_arithmetic(const Context& context) {
    require(context.in(0).dtype != DType::Bool, "takes numbers, not booleans");
    context.expect_dtype(context.in(0).dtype);
    return broadcast_to(context.in(0).dtype, context);
}

Types infer_floating(const Context& context) {
    require(is_float(context.in(0).dtype), "takes floating-point numbers, not {}",
            name_of(context.in(0).dtype));
    return {context.in(0)};
}

Types infer_predicate(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    return broadcast_to(DType::Bool, context);
}

Types infer_logical(const Context& context) {
    context.expect_dtype(DType::Bool);
    return broadcast_to(DType::Bool, context);
}

Types infer_power(const Context& context) {
    return broadcast_to(context.in(0).dtype, context);
}

Types infer_where(const Context& context) {
    require(context.in(0).dtype == DType::Bool, "the condition must be boolean");
    context.expect_dtype(context.in(1).dtype, 1);
    return broadcast_to(context.in(1).dtype, context);
}

Types infer_cast(const Context& context) {
    return broadcast_to(dtype_from_onnx(context.attributes().get<int64_t>("to")), context);
}

template <typename Function>
RowFunction same_type_row(DType dtype) {
    return visit_dtype(dtype, []<typename T>(T) { return &binary_row<T, T, T, Function>; });
}

template <typename Function, simd::Arithmetic Op>
Kernel prepare_arithmetic(const Context& context) {
    const StridedLoop loop = broadcast_loop(context);
    if (context.out().dtype == DType::F32 && loop.row_step(1) <= 1 && loop.row_step(2) <= 1) {
        return row_kernel(context, vector_row<Op>, "simd:broadcast");
    }
    return row_kernel(context, same_type_row<Function>(context.out().dtype));
}

// Folds any number of inputs into the output, one after another.
template <typename Function>
Kernel prepare_variadic(const Context& context) {
    if (context.input_count() == 1) {
        return {.implementation = "view"};
    }
    std::vector<StridedLoop> loops;
    for (int i = 1; i < context.input_count(); ++i) {
        loops.push_back(
            broadcast_loop(context, {i == 1 ? context.in(0) : context.out(), context.in(i)}));
    }
    return {.implementation = indexed_name("loop:broadcast", context.index()),
            .run =
                [loops, row = same_type_row<Function>(context.out().dtype)](const Buffers& io) {
                    for (size_t i = 0; i < loops.size(); ++i) {
                        loops[i].run(row, io.out(), {i == 0 ? io.in(0) : io.out(), io.in(i + 1)});
                    }
                },
            .keys = {"index"}};
}

template <typename Function>
Kernel prepare_comparison(const Context& context) {
    return row_kernel(context, visit_dtype(context.in(0).dtype, []<typename T>(T) {
                          return &binary_row<uint8_t, T, T, Function>;
                      }));
}

template <typename Function>
Kernel prepare_logical(const Context& context) {
    return row_kernel(context, binary_row<uint8_t, uint8_t, uint8_t, Function>);
}

template <typename Function>
Kernel prepare_unary(const Context& context) {
    const auto row =
        visit_dtype(context.in(0).dtype, []<typename T>(T) { return &unary_row<T, T, Function>; });
    return row_kernel(context, row, "loop:map");
}

template <typename Function>
Kernel prepare_test(const Context& context) {
    const auto row = visit_dtype(context.in(0).dtype,
                                 []<typename T>(T) { return &unary_row<uint8_t, T, Function>; });
    return row_kernel(context, row, "loop:map");
}

using Power = decltype([](auto a, auto b) { return std::pow(a, b); });
using Negative = decltype([]<typename T>(T x) {
    return std::is_integral_v<T> ? Minus{}(T{0}, x) : Times{}(static_cast<T>(-1), x);
});
using Magnitude = decltype([]<typename T>(T x) { return std::signbit(x) ? Negative{}(x) : x; });
using IsNan = decltype([](auto x) { return std::isnan(x); });
using IsNotZero = decltype([](auto x) { return x != 0; });
using Differ = decltype([](auto a, auto b) { return (a != 0) != (b != 0); });
using SquareRoot = decltype([](auto x) { return std::sqrt(x); });
using Logarithm = decltype([](auto x) { return std::log(x); });
using Floor = decltype([](auto x) { return std::floor(x); });
using Ceiling = decltype([](auto x) { return std::ceil(x); });
using Reciprocal = decltype([]<typename T>(T x) { return Over{}(T{1}, x); });

Kernel prepare_power(const Context& context) {
    const Tensor exponent = context.constant(1);
    if (context.out().dtype == DType::F32 && exponent.exists() && exponent.type().count() == 1 &&
        exponent.to_doubles()[0] == 2 && broadcast_loop(context).row_step(1) == 1) {
        return row_kernel(context, square_row, "simd:square");
    }
    return row_kernel(context, visit_dtype(context.in(0).dtype, [&]<typename T>(T) {
                          return visit_dtype(context.in(1).dtype, []<typename Exponent>(Exponent) {
                              return &binary_row<T, T, Exponent, Power>;
                          });
                      }));
}

Kernel prepare_where(const Context& context) {
    return row_kernel(
        context, visit_size(context.out().dtype, []<typename T>(T) { return &select_row<T>; }));
}

Kernel prepare_cast(const Context& context) {
    if (context.in(0).dtype == context.out().dtype) {
        return {.implementation = "view"};
    }
    if (context.out().dtype == DType::Bool) {
        return prepare_test<IsNotZero>(context);
    }
    const auto row = visit_dtype(context.in(0).dtype, [&]<typename From>(From) {
        return visit_dtype(context.out().dtype,
                           []<typename To>(To) { return &unary_row<To, From, std::identity>; });
    });
    return row_kernel(context, row, "loop:cast");
}

constexpr Operator row(std::string_view name, int inputs, Types (*infer)(const Context&),
                       Kernel (*prepare)(const Context&), std::string_view attributes = "") {
    return {name,
            inputs == kAnyNumber ? 1 : inputs,
            inputs,
            attributes,
            infer,
            prepare,
            cost_per_element<1>,
            LayoutRule::Follows};
}

using simd::Arithmetic;

constexpr auto kRows = std::to_array<Operator>({
    row("Abs", 1, infer_arithmetic, prepare_unary<Magnitude>),
    row("Add", 2, infer_arithmetic, prepare_arithmetic<Plus, Arithmetic::Add>),
    row("And", 2, infer_logical, prepare_logical<std::logical_and<>>),
    row("Cast", 1, infer_cast, prepare_cast, "to saturate round_mode"),
    row("Ceil", 1, infer_floating, prepare_unary<Ceiling>),
    row("Div", 2, infer_arithmetic, prepare_arithmetic<Over, Arithmetic::Div>),
    row("Equal", 2, infer_predicate, prepare_comparison<std::equal_to<>>),
    row("Floor", 1, infer_floating, prepare_unary<Floor>),
    row("Greater", 2, infer_predicate, prepare_comparison<std::greater<>>),
    row("GreaterOrEqual", 2, infer_predicate, prepare_comparison<std::greater_equal<>>),
    row("IsNaN", 1, infer_predicate, prepare_test<IsNan>),
    row("Less", 2, infer_predicate, prepare_comparison<std::less<>>),
    row("LessOrEqual", 2, infer_predicate, prepare_comparison<std::less_equal<>>),
    row("Log", 1, infer_floating, prepare_unary<Logarithm>),
    row("Max", kAnyNumber, infer_arithmetic, prepare_variadic<Greatest>),
    row("Min", kAnyNumber, infer_arithmetic, prepare_variadic<Least>),
    row("Mul", 2, infer_arithmetic, prepare_arithmetic<Times, Arithmetic::Mul>),
    row("Neg", 1, infer_arithmetic, prepare_unary<Negative>),
    row("Not", 1, infer_logical, prepare_test<std::logical_not<>>),
    row("Or", 2, infer_logical, prepare_logical<std::logical_or<>>),
    row("Pow", 2, infer_power, prepare_power),
    row("Reciprocal", 1, infer_floating, prepare_unary<Reciprocal>),
    row("Sqrt", 1, infer_floating, prepare_unary<SquareRoot>),
    row("Sub", 2, infer_arithmetic, prepare_arithmetic<Minus, Arithmetic::Sub>),
    row("Sum", kAnyNumber, infer_arithmetic, prepare_variadic<Plus>),
    row("Where", 3, infer_where, prepare_where),
    row("Xor", 2, infer_logical, prepare_logical<Differ>),
});

}  // namespace

std::span<const Operator> elementwise_operators() {
    return kRows;
}

}  // namespace opscope::engine

// Matrix products, and the determinant.
#include <algorithm>
#include <array>

#include "engine/core/conversion.h"
#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/own.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/problems.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

void require_depth(const Context& context, int64_t a_depth, int64_t b_depth) {
    if (a_depth != b_depth) {
        reject("cannot multiply {} by {}; check the shapes of the model's inputs",
               context.in(0).text(), context.in(1).text());
    }
}

Product matmul_problem(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    Shape a = context.in(0).shape;
    Shape b = context.in(1).shape;
    require(!a.empty() && !b.empty(), "cannot multiply a scalar");
    if (b.size() == 1) {
        b.push_back(1);
    }
    const size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    require_depth(context, a[rank - 1], b[rank - 2]);
    return {.rows = a[rank - 2],
            .depth = a[rank - 1],
            .columns = b[rank - 1],
            .a_batch = {a.begin(), a.end() - 2},
            .b_batch = {b.begin(), b.end() - 2},
            .weights = context.constant(1),
            .operands = context.in(0).dtype};
}

Types infer_matmul(const Context& context) {
    const Product problem = matmul_problem(context);
    Shape shape = broadcast_shapes(problem.a_batch, problem.b_batch);
    if (context.in(0).rank() > 1) {
        shape.push_back(problem.rows);
    }
    if (context.in(1).rank() > 1) {
        shape.push_back(problem.columns);
    }
    return {{sum_type(problem.operands), shape}};
}

Kernel float_kernel(const Context& context, Product problem) {
    if (problem.depth == 0) {
        return {.implementation = "zeros",
                .run = [count = context.out().count()](const Buffers& io) {
                    std::fill_n(io.out<float>(), count, 0.0F);
                }};
    }
    problem.derived = context.derived();
    return context.out().dtype == DType::BF16 ? own::narrowing_product(problem, context.options())
                                              : product_kernel(problem, context.options());
}

// For f64 and integers, with operands of one batch shape.
template <typename T, typename Index>
void multiply_rows(const Product& problem, const Buffers& io, Share rows) {
    const auto depth = static_cast<Index>(problem.depth);
    const auto columns = static_cast<Index>(problem.columns);
    for (auto row = static_cast<Index>(rows.begin); row < rows.end; ++row) {
        const T* b = io.in<T>(1) + row / static_cast<Index>(problem.rows) * depth * columns;
        T* out = io.out<T>() + row * columns;
        std::fill_n(out, columns, T{});
        for (Index k = 0; k < depth; ++k) {
            const T a = io.in<T>(0)[row * depth + k];
            for (Index i = 0; i < columns; ++i) {
                out[i] = Plus{}(out[i], Times{}(a, b[k * columns + i]));
            }
        }
    }
}

Kernel prepare_matmul(const Context& context) {
    const Product problem = matmul_problem(context);
    if (context.out().dtype == DType::F32) {
        return float_kernel(context, problem);
    }
    return indexed_kernel(context, "loop:product", [&]<typename Index>(Index) {
        const auto multiply = problem.operands == DType::F64 ? multiply_rows<double, Index>
                                                             : multiply_rows<int64_t, Index>;
        return [=, rows = context.out().count() / problem.columns](const Buffers& io) {
            parallel_for(rows, problem.depth * problem.columns,
                         [&](Share share) { multiply(problem, io, share); });
        };
    });
}

Symbols expand_matmul(const Expansion& node) {
    const Symbol& a = node.in(0);
    const Symbol& b = node.in(1);
    if (b.rank() > 1 && is_integer_pair(a, b, -1)) {
        return {integer_matmul(*a.quantized(), *b.quantized(), {})};
    }
    if (a.dtype() == DType::F32 || a.dtype() != b.dtype()) {
        return {};
    }
    const auto batch_of = [](const Symbol& x) {
        return Shape(x.shape().begin(), x.shape().end() - std::min(x.rank(), 2));
    };
    const DType wide = a.dtype() == DType::F64 ? DType::F64 : DType::I64;
    if (a.dtype() != wide) {
        return {matmul(a.cast(wide), b.cast(wide)).cast(a.dtype())};
    }
    if (batch_of(a) == batch_of(b)) {
        return {};
    }
    Shape full = broadcast_shapes(batch_of(a), batch_of(b));
    full.insert(full.end(), {1, 1});
    const Symbol product =
        matmul(a.expand(full), (b.rank() == 1 ? b.unsqueeze(1) : b).expand(full));
    if (a.rank() == 1 || b.rank() == 1) {
        return {product.squeeze(a.rank() == 1 ? -2 : -1)};
    }
    return {product};
}

Product gemm_problem(const Context& context) {
    context.expect_dtype(DType::F32, kBias);
    require(context.in(0).dtype == context.in(1).dtype, "its operands differ in type");
    const Shape& a = context.in(0).shape;
    const Shape& b = context.in(1).shape;
    require(a.size() == 2 && b.size() == 2, "takes matrices, not {} and {}", context.in(0).text(),
            context.in(1).text());
    const bool a_transposed = context.attributes().flag("transA");
    const bool b_transposed = context.attributes().flag("transB");
    require_depth(context, a[a_transposed ? 0 : 1], b[b_transposed ? 1 : 0]);
    return {.rows = a[a_transposed ? 1 : 0],
            .depth = a[a_transposed ? 0 : 1],
            .columns = b[b_transposed ? 0 : 1],
            .a_transposed = a_transposed,
            .b_transposed = b_transposed,
            .weights = context.constant(1),
            .operands = context.in(0).dtype};
}

Types infer_gemm(const Context& context) {
    const Product problem = gemm_problem(context);
    const Shape shape{problem.rows, problem.columns};
    require(!context.has(2) || broadcast_shapes(shape, context.in(2).shape) == shape,
            "the addend is larger than the product");
    return {{DType::F32, shape}};
}

// The general form. The usual one, with constant weights, becomes a Dense node.
Kernel prepare_gemm(const Context& context) {
    const Product problem = gemm_problem(context);
    Kernel kernel = float_kernel(context, problem);
    kernel.run = [product = kernel.run, rows = problem.rows, columns = problem.columns,
                  alpha = context.attributes().get("alpha", 1.0F),
                  beta = context.attributes().get("beta", 1.0F),
                  strides = context.has(2) ? context.in(2).broadcast_strides(2)
                                           : Shape(2)](const Buffers& io) {
        product(io);
        const float* addend = io.in(2) != nullptr && beta != 0 ? io.in<float>(2) : nullptr;
        for (int64_t row = 0; row < rows; ++row) {
            float* out = io.out<float>() + row * columns;
            for (int64_t i = 0; i < columns; ++i) {
                const float extra =
                    addend == nullptr ? 0 : addend[row * strides[0] + i * strides[1]];
                out[i] = alpha * out[i] + beta * extra;
            }
        }
    };
    return kernel;
}

Types infer_dense(const Context& context) {
    Shape shape = context.in(kData).shape;
    shape.back() = context.in(kWeights).shape[context.attributes().flag("transposed") ? 0 : 1];
    return {{DType::F32, shape}};
}

Product dense_problem(const Context& context) {
    const int64_t columns = context.out().shape.back();
    return {.rows = context.out().count() / columns,
            .depth = context.in(kData).shape.back(),
            .columns = columns,
            .b_transposed = context.attributes().flag("transposed"),
            .weights = context.constant(kWeights),
            .epilogue = epilogue_of(context.node()),
            .operands = context.in(kData).dtype};
}

Kernel prepare_dense(const Context& context) {
    Kernel kernel = float_kernel(context, dense_problem(context));
    kernel.keys.emplace_back("quant");
    return kernel;
}

Cost product_cost(const Context& context, int64_t depth) {
    return {2 * static_cast<double>(depth) * static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Cost gemm_cost(const Context& context) {
    return product_cost(context, gemm_problem(context).depth);
}

// Since opset 29, the first operand may have any rank, as that of a linear layer has.
Symbol stacked_gemm(const Expansion& node) {
    const Attributes& given = node.attributes();
    const Symbol& a = node.in(0);
    const Symbol product =
        matmul(given.flag("transA") && a.rank() > 1 ? a.move_axis(-1, -2) : a,
               node.in(1).transpose(given.flag("transB") ? Shape{1, 0} : Shape{0, 1}));
    const float beta = given.get("beta", 1.0F);
    return product * given.get("alpha", 1.0F) +
           (node.has(2) && beta != 0 ? node.in(2) * beta : Symbol());
}

Symbols expand_gemm(const Expansion& node) {
    if (node.in(0).rank() != 2 && node.opset() >= 29) {
        return {stacked_gemm(node)};
    }
    const Attributes& given = node.attributes();
    const bool integers = is_integer_pair(node.in(0), node.in(1), given.flag("transB") ? 0 : 1);
    if (!integers && node.in(0).dtype() == DType::F32) {
        return {};
    }
    const auto upright = [&](const Symbol& x, std::string_view flag) {
        return x.transpose(given.flag(flag) ? Shape{1, 0} : Shape{0, 1});
    };
    const auto levels = [&](size_t input, std::string_view flag) {
        const Quantized& origin = *node.in(input).quantized();
        return Quantized{upright(origin.levels, flag), origin.scale, origin.zero};
    };
    const Symbol product =
        integers ? integer_matmul(levels(0, "transA"), levels(1, "transB"), {})
                 : matmul(upright(node.in(0), "transA"), upright(node.in(1), "transB"));
    return {product * given.get("alpha", 1.0F) +
            (node.has(2) ? node.in(2) * given.get("beta", 1.0F) : Symbol())};
}

Types infer_determinant(const Context& context) {
    const TensorType& input = context.in(0);
    require(is_float(input.dtype) && input.rank() >= 2 &&
                input.shape.back() == input.shape[input.rank() - 2],
            "takes square matrices of floats, not {}", input.text());
    return {{input.dtype, {input.shape.begin(), input.shape.end() - 2}}};
}

// By elimination, with the largest pivot of each column.
double determinant_of(double* matrix, int64_t size) {
    double product = 1;
    for (int64_t column = 0; column < size && product != 0; ++column) {
        double* top = matrix + column * size;
        double* pivot = top;
        for (double* row = top; row < matrix + size * size; row += size) {
            pivot = std::abs(row[column]) > std::abs(pivot[column]) ? row : pivot;
        }
        if (pivot != top) {
            std::swap_ranges(top, top + size, pivot);
            product = -product;
        }
        product *= top[column];
        for (double* row = top + size; row < matrix + size * size; row += size) {
            const double factor = row[column] / top[column];
            std::transform(row, row + size, top, row,
                           [=](double own, double above) { return own - factor * above; });
        }
    }
    return product;
}

Computation determinants(const Context& context) {
    return [type = infer_determinant(context)[0]](const std::vector<Tensor>& in) {
        std::vector<double> elements = in[0].to_doubles();
        const int64_t size = in[0].shape().back();
        std::vector<double> results(type.count());
        for (int64_t i = 0; i < std::ssize(results); ++i) {
            results[i] = determinant_of(elements.data() + i * size * size, size);
        }
        return std::vector{cast(Tensor::doubles(type.shape, results), type.dtype)};
    };
}

constexpr auto kProductOperators = std::to_array<Operator>({
    Operator{kDense, 2, 4, "", infer_dense, prepare_dense, dense_cost}.hidden(),
    computed_row<determinants, infer_determinant>("Det", 1, 1, ""),
    Operator{"Gemm", 2, 3, "alpha beta transA transB broadcast", infer_gemm, prepare_gemm,
             gemm_cost}
        .with(expand_gemm),
    Operator{"MatMul", 2, 2, "", infer_matmul, prepare_matmul, dense_cost}.with(expand_matmul),
});

}  // namespace

Product product_of(const Context& context) {
    if (context.node().op == kDense) {
        return dense_problem(context);
    }
    return context.node().op == "Gemm" ? gemm_problem(context) : matmul_problem(context);
}

Cost dense_cost(const Context& context) {
    return product_cost(context, context.in(kData).shape.back());
}

std::span<const Operator> product_operators() {
    return kProductOperators;
}

}  // namespace opscope::engine

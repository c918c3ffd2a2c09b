// Matrix products in f32.
#include <algorithm>
#include <array>

#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

void require_depth(const Context& context, int64_t a_depth, int64_t b_depth) {
    if (a_depth != b_depth) {
        reject("cannot multiply {} by {}; check the shapes of the model's inputs",
               context.in(0).text(), context.in(1).text());
    }
}

Product matmul_problem(const Context& context) {
    context.expect_dtype(DType::F32);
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
            .weights = context.constant(1)};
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
    return {{DType::F32, shape}};
}

Kernel product_kernel(const Context& context, const Product& problem) {
    if (problem.depth == 0) {
        return {.implementation = "zeros",
                .run = [count = context.out().count()](const Buffers& io) {
                    std::fill_n(io.out<float>(), count, 0.0F);
                }};
    }
    return backend_of(context.options().backend).product(problem, context.index());
}

Kernel prepare_matmul(const Context& context) {
    return product_kernel(context, matmul_problem(context));
}

Product gemm_problem(const Context& context) {
    context.expect_dtype(DType::F32);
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
            .weights = context.constant(1)};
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
    Kernel kernel = product_kernel(context, problem);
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

Kernel prepare_dense(const Context& context) {
    const int64_t columns = context.out().shape.back();
    Kernel kernel =
        product_kernel(context, {.rows = context.out().count() / columns,
                                 .depth = context.in(kData).shape.back(),
                                 .columns = columns,
                                 .b_transposed = context.attributes().flag("transposed"),
                                 .weights = context.constant(kWeights),
                                 .epilogue = epilogue_of(context.node())});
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

constexpr auto kRows = std::to_array<Operator>({
    {kDense, 2, 4, "", infer_dense, prepare_dense, dense_cost, LayoutRule::Plain, nullptr,
     /*internal=*/true},
    {"Gemm", 2, 3, "alpha beta transA transB broadcast", infer_gemm, prepare_gemm, gemm_cost},
    {"MatMul", 2, 2, "", infer_matmul, prepare_matmul, dense_cost},
});

}  // namespace

Cost dense_cost(const Context& context) {
    return product_cost(context, context.in(kData).shape.back());
}

std::span<const Operator> product_operators() {
    return kRows;
}

}  // namespace opscope::engine

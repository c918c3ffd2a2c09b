// The GPU's floating-point products and pooling, forward and backward.
#include "engine/cuda/layers.h"

#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

// cuBLAS steps evenly through a batch, so any other broadcast is spelled out first.
Slot over_batch(Recipe& recipe, const Slot& operand, const TensorType& matrices, Shape batch) {
    const int64_t count = matrices.count(0, matrices.rank() - 1);
    if (count == 1 || count == element_count(batch)) {
        return operand;
    }
    batch.push_back(matrices.shape.back());
    return recipe.gathered(operand, {matrices.dtype, batch},
                           matrices.broadcast_strides(matrices.rank()));
}

void add_product(const Context& context, Recipe& recipe, const Product& product) {
    const bool emulated = product.operands == DType::BF16 && !the_card().has_bf16;
    const DType dtype = emulated ? DType::F32 : product.operands;
    const gpu::Type type = real_type(dtype, recipe);
    const Shape batch = broadcast_shapes(product.a_batch, product.b_batch);
    const auto operand = [&](int input, Shape matrices, int64_t size) {
        matrices.push_back(size);
        const Slot given = recipe.input(input);
        return over_batch(recipe, emulated ? widened(recipe, given, context.in(input)) : given,
                          {dtype, matrices}, batch);
    };
    const Slot a = operand(kData, product.a_batch, product.rows * product.depth);
    const Slot b = operand(kWeights, product.b_batch, product.depth * product.columns);
    gpu::Product problem{product.rows,
                         product.depth,
                         product.columns,
                         element_count(batch),
                         element_count(product.a_batch) == 1,
                         element_count(product.b_batch) == 1,
                         product.a_transposed,
                         product.b_transposed,
                         type,
                         context.options().tf32};
    if (problem.b_shared && !problem.a_transposed) {
        problem.rows *= std::exchange(problem.batch, 1);
    }
    recipe.add(problem, {a, b}, {Recipe::output()});
}

void matmul(const Context& context, Recipe& recipe) {
    add_product(context, recipe, product_of(context));
}

void transposed_matmul(const Context& context, Recipe& recipe) {
    add_product(context, recipe, transposed_product(context));
}

void dense(const Context& context, Recipe& recipe) {
    matmul(context, recipe);
    recipe.depends_on("quant");
    add_epilogue(context, recipe, Recipe::output(), gpu::Type::F32, context.out().shape.back());
}

void gemm(const Context& context, Recipe& recipe) {
    matmul(context, recipe);
    const gpu::Access rows{context.out().strides()};
    gpu::Map sum{gpu::Function::Affine, context.out().shape, rows, {rows}};
    sum.alpha = context.attributes().get("alpha", 1.0F);
    sum.beta = context.attributes().get("beta", 1.0F);
    std::vector<Slot> inputs{Recipe::output()};
    if (context.has(2) && sum.beta != 0) {
        sum.inputs.push_back({context.in(2).broadcast_strides(2)});
        inputs.push_back(recipe.input(2));
    }
    if (sum.alpha != 1 || inputs.size() > 1) {
        recipe.add(sum, inputs, {Recipe::output()});
    }
}

template <gpu::Pool Which, bool Backward = false>
void pool(const Context& context, Recipe& recipe) {
    const Attributes& given = context.attributes();
    const TensorType& data = Backward ? context.out() : context.in(0);
    const Window window =
        read_window(given, data, given.get<Shape>("kernel_shape"), context.index());
    gpu::Pooling problem{{data.shape[0], data.shape[1], window.axes}, Which, Backward};
    if (given.flag("sum")) {
        problem.pool = gpu::Pool::Sum;
    } else if (Which == gpu::Pool::Average && given.flag("count_include_pad")) {
        problem.pool = gpu::Pool::AverageWithPadding;
    }
    recipe.add(problem, {recipe.input(0), recipe.input(1)}, {Recipe::output()});
}

constexpr auto kGpuLayerOperators = std::to_array<GpuOperator>({
    {"AveragePool", pool<gpu::Pool::Average>},
    {kAveragePoolGrad, pool<gpu::Pool::Average, true>},
    {kDense, dense},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {kMatMulTransposed, transposed_matmul},
    {"MaxPool", pool<gpu::Pool::Max>},
    {kMaxPoolGrad, pool<gpu::Pool::Max, true>},
    {"SumPool", pool<gpu::Pool::Sum>},
});

}  // namespace

gpu::Type real_type(DType dtype, Recipe& recipe) {
    if (!gpu::is_real(gpu_type(dtype))) {
        throw NotOnGpu();
    }
    recipe.depends_on("precision");
    recipe.depends_on("tf32");
    return gpu_type(dtype);
}

void add_epilogue(const Context& context, Recipe& recipe, const Slot& sums, gpu::Type type,
                  int64_t columns) {
    const Epilogue epilogue = epilogue_of(context.node());
    if (epilogue.is_empty() && sums.kind == Slot::Kind::Output) {
        return;
    }
    const gpu::Access rows{{columns, 1}};
    recipe.add(gpu::Map{gpu::Function::Affine,
                        {context.out().count() / columns, columns},
                        rows,
                        {{rows.strides, 0, type}, {{0, epilogue.bias ? 1 : 0}}, rows},
                        epilogue.activation},
               {sums, recipe.input(kBias), recipe.input(kResidual)}, {Recipe::output()});
}

Slot widened(Recipe& recipe, const Slot& narrow, const TensorType& type) {
    Slot wide = recipe.scratch(type.count() * sizeof(float));
    recipe.add(
        gpu::Map{gpu::Function::Identity, {type.count()}, {{1}}, {{{1}, 0, gpu_type(type.dtype)}}},
        {narrow}, {wide});
    return wide;
}

std::span<const GpuOperator> gpu_layer_operators() {
    return kGpuLayerOperators;
}

}  // namespace opscope::engine

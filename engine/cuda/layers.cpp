// The GPU's floating-point products, convolutions and pooling, forward and backward.
#include <numeric>

#include "engine/cuda/recipe.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

gpu::Type real_type(DType dtype, Recipe& recipe) {
    if (!gpu::is_real(gpu_type(dtype))) {
        throw NotOnGpu();
    }
    recipe.depends_on("precision");
    recipe.depends_on("tf32");
    return gpu_type(dtype);
}

// From the library's `sums` of rows of `columns` to the f32 output, which may be the same memory.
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
    const gpu::Type type = real_type(product.operands, recipe);
    const Shape batch = broadcast_shapes(product.a_batch, product.b_batch);
    const auto operand = [&](int input, Shape matrices, int64_t size) {
        matrices.push_back(size);
        return over_batch(recipe, recipe.input(input), {product.operands, matrices}, batch);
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

// As (out channel, tap, in channel).
Slot filter_of(const Context& context, Recipe& recipe, int64_t taps) {
    const TensorType& given = context.in(kWeights);
    const TensorType type{given.dtype, {given.shape[0], taps, given.shape[1]}};
    const Shape strides{taps * given.shape[1], 1, taps};
    const Tensor constant = context.constant(kWeights);
    if (taps == 1 || given.shape[1] == 1) {
        return recipe.input(kWeights);
    }
    if (!constant.exists()) {
        return recipe.gathered(recipe.input(kWeights), type, strides);
    }
    return Slot::of(weights_on_gpu(constant, "filter", [&] {
        return evaluate(copy_kernel(type, strides, 0, IndexWidth::Bits64), {constant}, type);
    }));
}

Slot widened(Recipe& recipe, const Slot& narrow, const TensorType& type) {
    Slot wide = recipe.scratch(type.count() * sizeof(float));
    recipe.add(
        gpu::Map{gpu::Function::Identity, {type.count()}, {{1}}, {{{1}, 0, gpu_type(type.dtype)}}},
        {narrow}, {wide});
    return wide;
}

// cuDNN pads both sides alike, so any other padding becomes part of the images.
class Padding {
public:
    Padding(const Context& context, gpu::Images& images, DType dtype)
        : needed_(!images.is_symmetric()), inside_(type_of(images, dtype)) {
        Shape before(inside_.rank());
        for (size_t i = 0; i < images.axes.size() && needed_; ++i) {
            WindowAxis& axis = images.axes[i];
            before[i + 1] = std::exchange(axis.pad_begin, 0);
            axis.input += before[i + 1] + std::exchange(axis.pad_end, 0);
        }
        whole_ = type_of(images, dtype);
        if (context.index() == IndexWidth::Bits32 && whole_.count() > INT32_MAX) {
            throw NotOnGpu();
        }
        within_.strides = whole_.strides();
        within_.offset =
            std::inner_product(before.begin(), before.end(), within_.strides.begin(), int64_t{0});
    }

    [[nodiscard]] Slot added_to(const Slot& data, Recipe& recipe) const {
        if (!needed_) {
            return data;
        }
        Slot copy = recipe.scratch(whole_.bytes());
        recipe.zero(copy, whole_);
        recipe.add(gpu::Copy{inside_.shape, size_of(inside_.dtype), within_, {inside_.strides()}},
                   {data}, {copy});
        return copy;
    }

    // Gives the output what lies inside the images that `problem` computes.
    void add_cropped(const gpu::Convolution& problem, const std::vector<Slot>& inputs,
                     Recipe& recipe) const {
        const Slot whole = needed_ ? recipe.scratch(whole_.bytes()) : Recipe::output();
        recipe.add(problem, inputs, {whole});
        if (needed_) {
            recipe.add(
                gpu::Copy{inside_.shape, size_of(inside_.dtype), {inside_.strides()}, within_},
                {whole}, {Recipe::output()});
        }
    }

private:
    static TensorType type_of(const gpu::Images& images, DType dtype) {
        const auto& [z, y, x] = images.axes;
        return {dtype, {images.batch, z.input, y.input, x.input, images.channels}};
    }

    bool needed_;
    TensorType inside_;
    TensorType whole_;
    gpu::Access within_;
};

gpu::Convolution problem_of(const Context& context, const TensorType& data, const Shape& weights,
                            gpu::Pass pass) {
    const Convolution conv = read_convolution(context.attributes(), data, weights, context.index());
    return {{conv.batch, conv.in_channels, conv.window.axes},
            conv.out_channels,
            conv.groups,
            data.dtype == DType::F16 ? gpu::Type::F16 : gpu::Type::F32,
            context.options().tf32,
            pass};
}

void convolve(const Context& context, Recipe& recipe) {
    gpu::Convolution problem =
        problem_of(context, context.in(kData), context.in(kWeights).shape, gpu::Pass::Forward);
    DType dtype = context.in(kData).dtype;
    real_type(dtype, recipe);
    Slot data = recipe.input(kData);
    Slot filter = filter_of(context, recipe, problem.images.taps());
    if (dtype == DType::BF16) {  // which this interface of cuDNN lacks
        data = widened(recipe, data, context.in(kData));
        filter = widened(recipe, filter, context.in(kWeights));
        dtype = DType::F32;
    }
    data = Padding(context, problem.images, dtype).added_to(data, recipe);
    const Slot sums = dtype == DType::F32 ? Recipe::output()
                                          : recipe.scratch(context.out().count() * size_of(dtype));
    recipe.add(problem, {data, filter}, {sums});
    add_epilogue(context, recipe, sums, problem.type, problem.out_channels);
    if (context.constant(kWeights).exists()) {
        recipe.depends_on("quant");
    }
}

void data_gradient(const Context& context, Recipe& recipe) {
    gpu::Convolution problem =
        problem_of(context, context.out(), context.in(kWeights).shape, gpu::Pass::DataGradient);
    const Padding padding(context, problem.images, DType::F32);
    padding.add_cropped(
        problem, {recipe.input(0), filter_of(context, recipe, problem.images.taps())}, recipe);
    recipe.depends_on("tf32");
}

void weight_gradient(const Context& context, Recipe& recipe) {
    const Shape& weights = context.out().shape;
    gpu::Convolution problem =
        problem_of(context, context.in(1), weights, gpu::Pass::WeightGradient);
    const Slot data =
        Padding(context, problem.images, DType::F32).added_to(recipe.input(1), recipe);
    const int64_t taps = problem.images.taps();
    const bool in_order = taps == 1 || weights[1] == 1;
    const Slot filter = in_order ? Recipe::output() : recipe.scratch(context.out().bytes());
    recipe.add(problem, {data, recipe.input(0)}, {filter});
    if (!in_order) {
        const int64_t size = weights[1] * taps;
        recipe.add(gpu::Copy{{weights[0], weights[1], taps},
                             sizeof(float),
                             {{size, taps, 1}},
                             {{size, 1, weights[1]}}},
                   {filter}, {Recipe::output()});
    }
    recipe.depends_on("tf32");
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
    {"Conv", convolve},
    {kConvGradData, data_gradient},
    {kConvGradWeights, weight_gradient},
    {kDense, dense},
    {kFusedConv, convolve},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {kMatMulTransposed, transposed_matmul},
    {"MaxPool", pool<gpu::Pool::Max>},
    {kMaxPoolGrad, pool<gpu::Pool::Max, true>},
    {"SumPool", pool<gpu::Pool::Sum>},
});

}  // namespace

std::span<const GpuOperator> gpu_layer_operators() {
    return kGpuLayerOperators;
}

}  // namespace opscope::engine

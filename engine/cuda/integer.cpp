// The GPU's int8 layers. cuBLAS multiplies only s8 by s8, so u8 levels are lowered by 128 first,
// and 128 times each column's weights is added to its sum.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/cpu/movement/strided.h"
#include "engine/cuda/recipe.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"

namespace opscope::engine {
namespace {

// cuBLAS needs multiples of 4, and its tensor cores like those of 16.
constexpr int64_t kMultiple = 16;

// From (parts, depth, columns) to (parts, stride, padded depth). A column of ones follows the last,
// if there is room, so that the product also adds up each row of the data.
Tensor turned_weights(const Tensor& weights, int64_t stride, int64_t padded_depth) {
    const int64_t depth = weights.shape()[1];
    const int64_t columns = weights.shape()[2];
    Tensor turned({DType::I8, {weights.shape()[0], stride, padded_depth}});
    std::ranges::fill(turned.span<int8_t>(), 0);
    StridedCopy(weights.shape(), {DType::I8, {stride * padded_depth, 1, padded_depth}},
                {DType::I8, weights.type().strides()},
                IndexWidth::Bits64)(turned.data(), weights.data());
    for (int64_t part = 0; part < weights.shape()[0] && stride > columns; ++part) {
        std::fill_n(turned.data<int8_t>() + (part * stride + columns) * padded_depth, depth, 1);
    }
    return turned;
}

Tensor corrections_for(const Tensor& turned) {
    Tensor corrections({DType::I32, {turned.shape()[0], turned.shape()[1]}});
    const int8_t* column = turned.data<int8_t>();
    for (uint32_t& correction : corrections.span<uint32_t>()) {
        correction = 128U * std::accumulate(column, column + turned.shape()[2], 0U);
        column += turned.shape()[2];
    }
    return corrections;
}

gpu::Requantize finishing(const Context& context, bool side_by_side) {
    const Attributes& given = context.attributes();
    const Shape& weights = context.in(kWeights).shape;
    gpu::Requantize layer{weights[0],
                          context.out().count() / (weights[0] * weights[2]),
                          weights[2],
                          weights[2],
                          side_by_side,
                          gpu_type(context.out().dtype),
                          epilogue_of(context.node()).activation};
    if (given.has(kCalibrated)) {
        layer.multiplier = given.get("scale", 1.0F);
        layer.zero = static_cast<float>(given.integer("shift", 0));
    } else {
        layer.divisor = given.get("output_scale", 1.0F);
        layer.zero = std::nearbyint(given.get("output_zero", 0.0F));
    }
    return layer;
}

void add_finish(const Context& context, Recipe& recipe, const gpu::Requantize& layer,
                const Slot& sums, const Slot& corrections) {
    recipe.add(layer,
               {sums, recipe.input(kBias), recipe.input(kResidual), corrections,
                recipe.input(kOffsets), recipe.input(kWeightZeros), recipe.input(kScales)},
               {Recipe::output()});
    if (context.attributes().has(kCalibrated)) {
        recipe.depends_on("quant");
        recipe.depends_on("weight-bits");
    }
}

// `patches` lacks its depth. Without a `window`, they are the data's own rows.
void multiply(const Context& context, Recipe& recipe, gpu::Requantize layer, gpu::Patches patches,
              bool window) {
    const Tensor weights = context.constant(kWeights);
    if (!weights.exists() || weights.type().count() == 0) {
        throw NotOnGpu();
    }
    layer.stride = gpu::round_up(layer.columns + (context.has(kWeightZeros) ? 1 : 0), kMultiple);
    patches.depth = gpu::round_up(weights.shape()[1], kMultiple);
    patches.type = gpu_type(context.in(kData).dtype);
    const bool lowered = patches.type == gpu::Type::U8;
    Slot rows = recipe.input(kData);
    if (window || lowered || patches.depth != weights.shape()[1]) {
        const Slot data =
            std::exchange(rows, recipe.scratch(layer.parts * layer.rows * patches.depth));
        recipe.add(patches, {data, window ? recipe.input(kDataZero) : Slot()}, {rows});
    }
    const auto turned = [&] { return turned_weights(weights, layer.stride, patches.depth); };
    const Slot sums = recipe.scratch(layer.parts * layer.rows * layer.stride * sizeof(int32_t));
    recipe.add(
        gpu::Product{.rows = layer.rows,
                     .depth = patches.depth,
                     .columns = layer.stride,
                     .batch = layer.parts,
                     .b_transposed = true,
                     .operands = gpu::Type::I8},
        {rows, Slot::of(weights_on_gpu(weights, fmt::format("turned {} ", layer.stride), turned))},
        {sums});
    add_finish(context, recipe, layer, sums,
               lowered ? Slot::of(weights_on_gpu(weights, fmt::format("sums {} ", layer.stride),
                                                 [&] { return corrections_for(turned()); }))
                       : Slot());
}

void integer_dense(const Context& context, Recipe& recipe) {
    const gpu::Requantize layer = finishing(context, false);
    multiply(context, recipe, layer, {{layer.parts * layer.rows, context.in(kWeights).shape[1]}},
             false);
}

void integer_convolution(const Context& context, Recipe& recipe) {
    const Convolution conv =
        read_convolution(context.attributes(), context.in(kData),
                         context.attributes().get<Shape>("weight_shape"), context.index());
    const gpu::Images images{conv.batch, conv.in_channels, conv.window.axes};
    const gpu::Requantize layer = finishing(context, true);
    if (context.in(kWeights).dtype == DType::I8) {
        return multiply(context, recipe, layer, {images, conv.groups},
                        conv.groups > 1 || !conv.window.is_pointwise());
    }
    const Slot sums = recipe.scratch(context.out().count() * sizeof(int32_t));
    recipe.add(gpu::DepthwiseSums{images, gpu_type(context.in(kData).dtype)},
               {recipe.input(kData), recipe.input(kWeights), recipe.input(kDataZero)}, {sums});
    add_finish(context, recipe, layer, sums, {});
}

constexpr auto kGpuIntegerOperators = std::to_array<GpuOperator>({
    {kIntegerConv, integer_convolution},
    {kIntegerDense, integer_dense},
});

}  // namespace

std::span<const GpuOperator> gpu_integer_operators() {
    return kGpuIntegerOperators;
}

}  // namespace opscope::engine

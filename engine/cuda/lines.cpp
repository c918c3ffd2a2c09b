// The GPU's reductions and normalisations.
#include "engine/cuda/recipe.h"
#include "engine/ops/problems.h"

namespace opscope::engine {
namespace {

using gpu::Reducer;

template <Reducer Which>
void reduce(const Context& context, Recipe& recipe) {
    const TensorType& input = context.in(0);
    if (input.dtype != DType::F32) {
        throw NotOnGpu();
    }
    const std::vector<bool> reduced = reduced_axes(context);
    Slot data = recipe.input(0);
    const std::optional<Extent> direct = direct_extent(input, reduced);
    if (!direct) {
        const Selection from = reduced_last(input, reduced);
        data = recipe.gathered(data, {input.dtype, from.shape}, from.strides);
    }
    const int64_t kept = context.out().count();
    const auto [outer, length, inner] = direct.value_or(Extent{kept, input.count() / kept});
    recipe.add(gpu::Reduction{{outer, length, inner}, Which}, {data}, {Recipe::output()});
}

// Before opset 13, all axes from `axis` on count as one.
void softmax(const Context& context, Recipe& recipe) {
    const TensorType& input = context.in(0);
    const bool early = context.opset() < 13;
    const int axis = context.axis(early ? 1 : -1);
    const int end = early ? input.rank() : axis + 1;
    recipe.add(gpu::Softmax{{input.count(0, axis), input.count(axis, end),
                             input.count(end, input.rank())}},
               {recipe.input(0)}, {Recipe::output()});
}

void layer_norm(const Context& context, Recipe& recipe) {
    const int64_t rows = context.in(0).count(0, context.axis(-1));
    recipe.add(gpu::LayerNorm{rows, context.in(0).count() / rows,
                              context.attributes().get("epsilon", 1e-5F)},
               {recipe.input(0), recipe.input(1), recipe.input(2)},
               {Recipe::output(0), Recipe::output(1), Recipe::output(2)});
}

void batch_norm(const Context& context, Recipe& recipe) {
    const auto [outer, channels, inner] = extent_around(context.out(), context.axis(1));
    const gpu::BatchNorm problem{{outer, channels, inner},
                                 gpu_type(context.out().dtype),
                                 context.attributes().get("epsilon", 1e-5F),
                                 context.has(5),
                                 context.attributes().flag("fixed_gamma"),
                                 context.options().batchnorm == Variant::Naive};
    std::vector<Slot> inputs(context.input_count());
    for (int i = problem.backward && problem.fixed_gamma ? 1 : 0; i < context.input_count(); ++i) {
        inputs[i] = recipe.input(i);
    }
    recipe.depends_on("batchnorm");
    recipe.add(problem, inputs, {Recipe::output(0), Recipe::output(1), Recipe::output(2)});
}

constexpr auto kGpuLineOperators = std::to_array<GpuOperator>({
    {"BatchNormalization", batch_norm},
    {"FrozenBatchNorm", batch_norm},
    {"FrozenBatchNormGrad", batch_norm},
    {"GlobalAveragePool", reduce<Reducer::Mean>},
    {"GlobalMaxPool", reduce<Reducer::Max>},
    {"LayerNormalization", layer_norm},
    {"ReduceMax", reduce<Reducer::Max>},
    {"ReduceMean", reduce<Reducer::Mean>},
    {"ReduceMin", reduce<Reducer::Min>},
    {"ReduceProd", reduce<Reducer::Product>},
    {"ReduceSum", reduce<Reducer::Sum>},
    {"Softmax", softmax},
});

}  // namespace

std::span<const GpuOperator> gpu_line_operators() {
    return kGpuLineOperators;
}

}  // namespace opscope::engine

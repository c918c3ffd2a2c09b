// The GPU's recurrent layers, and what only a training step has. The gradients of products,
// windows and movements stand beside their forward operators.
#include <cmath>

#include "engine/cuda/recipe.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/recurrent.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

using gpu::Function;
using gpu::Reducer;

float epsilon_of(const Context& context) {
    return context.attributes().get("epsilon", 1e-5F);
}

// Of the first two inputs, which lie as the output does.
void add_flat(const Context& context, Recipe& recipe, gpu::Map map) {
    map.shape = {context.out().count()};
    map.output = {{1}};
    map.inputs = {map.output, map.output};
    recipe.add(map, {recipe.input(0), recipe.input(1)}, {Recipe::output()});
}

void activation(const Context& context, Recipe& recipe) {
    add_flat(context, recipe,
             {.function = Function::Slope, .activation = epilogue_of(context.node()).activation});
}

void average(const Context& context, Recipe& recipe) {
    const float momentum = context.attributes().get<float>("momentum");
    add_flat(context, recipe,
             {.function = Function::Affine, .alpha = momentum, .beta = 1 - momentum});
}

// The statistics, and then the kernel for stored ones.
void batch_norm_training(const Context& context, Recipe& recipe) {
    const int64_t channels = context.in(0).shape[1];
    const int64_t rows = context.in(0).count() / channels;
    const Slot data = recipe.input(0);
    const Slot mean = recipe.needed_output(1, channels);
    const Slot variance = recipe.needed_output(2, channels);
    recipe.add(gpu::Reduction{{1, rows, channels}, Reducer::Mean}, {data}, {mean});
    recipe.add(gpu::Reduction{{1, rows, channels}, Reducer::Variance}, {data, mean}, {variance});
    recipe.add(gpu::BatchNorm{{rows, channels}, gpu::Type::F32, epsilon_of(context)},
               {data, recipe.input(1), recipe.input(2), mean, variance},
               {recipe.needed_output(0, rows * channels)});
}

void batch_norm_gradient(const Context& context, Recipe& recipe) {
    const int64_t channels = context.in(0).shape[1];
    const int64_t rows = context.in(0).count() / channels;
    const std::vector<Slot> gradients{recipe.needed_output(0, rows * channels),
                                      recipe.needed_output(1, channels),
                                      recipe.needed_output(2, channels)};
    const auto [data, gamma, mean, variance] =
        std::array{recipe.input(1), recipe.input(2), recipe.input(3), recipe.input(4)};
    recipe.add(gpu::BatchNorm{{rows, channels}, gpu::Type::F32, epsilon_of(context), true},
               {data, gamma, {}, mean, variance, recipe.input(0)}, gradients);
    recipe.add(gpu::BatchStatistics{rows, channels, epsilon_of(context)},
               {data, gamma, mean, variance, gradients[1], gradients[2]}, {gradients[0]});
}

void layer_norm_gradient(const Context& context, Recipe& recipe) {
    const int64_t count = context.in(1).count();
    const int64_t length = context.in(2).count();
    const Slot terms = recipe.scratch(count * sizeof(float));
    recipe.add(gpu::LayerNorm{count / length, length, epsilon_of(context), true},
               {recipe.input(0), recipe.input(1), recipe.input(2)},
               {recipe.needed_output(0, count), terms});
    const gpu::Reduction over_rows{{1, count / length, length}};
    recipe.add(over_rows, {terms}, {recipe.needed_output(1, length)});
    recipe.add(over_rows, {recipe.input(0)}, {recipe.needed_output(2, length)});
}

void softmax_gradient(const Context& context, Recipe& recipe) {
    const auto [outer, length, inner] = extent_around(context.in(1), context.axis(-1));
    recipe.add(gpu::Softmax{{outer, length, inner}, true}, {recipe.input(0), recipe.input(1)},
               {Recipe::output()});
}

void drop(const Context& context, Recipe& recipe) {
    recipe.add(gpu::Drop{context.out().count(), context.attributes().get<float>("ratio"),
                         static_cast<uint64_t>(context.attributes().get<int64_t>("seed"))},
               {recipe.input(0), recipe.input(1)}, {Recipe::output()});
}

void update(const Context& context, Recipe& recipe) {
    const Attributes& given = context.attributes();
    gpu::Update problem{gpu::Optimizer::Sgd,
                        context.out().count(),
                        given.get<float>("rate"),
                        given.get<float>("decay"),
                        given.get("momentum", given.get("beta1", 0.0F)),
                        given.get("beta2", 0.0F),
                        given.get("epsilon", 0.0F)};
    if (context.node().op == kAdamUpdate) {
        problem.optimizer = given.flag("layerwise") ? gpu::Optimizer::Lamb : gpu::Optimizer::Adam;
    }
    recipe.add(
        problem,
        {recipe.input(0), recipe.input(1), recipe.input(2), recipe.input(3), recipe.input(4)},
        {Recipe::output(0), Recipe::output(1), Recipe::output(2)});
}

// Steps and its gradient, in their usual forms.
void recur(const Context& context, Recipe& recipe) {
    using enum steps::Input;
    const Attributes& given = context.attributes();
    const Shape& projected = context.in(kProjected).shape;
    const int64_t width = context.in(kHidden).shape[1];
    gpu::Recurrence layer{projected[0], projected[1], width, projected[2] / width,
                          given.flag("reverse")};
    if (context.has(kLengths) || context.has(kPeepholes) || given.flag("input_forget") ||
        given.get("clip", INFINITY) != INFINITY ||
        (layer.gates == 3 && !given.flag("linear_before_reset"))) {
        throw NotOnGpu();
    }
    const auto& functions = given.get<std::vector<float>>("functions");
    for (size_t i = 0; i < functions.size(); i += 3) {
        layer.functions.at(i / 3) = {static_cast<Activation::Kind>(functions[i]), functions[i + 1],
                                     functions[i + 2]};
    }
    layer.tf32 = context.options().tf32;
    layer.backward = context.node().op == kStepsGrad;
    std::vector<Slot> inputs;
    for (int input = 0; input <= kOfLastCell; ++input) {
        if (input != kLengths && input != kPeepholes) {
            inputs.push_back(recipe.input(input));
        }
    }
    recipe.depends_on("tf32");
    const int64_t size = layer.batch * width;
    if (!layer.backward) {
        return recipe.add(layer, inputs,
                          {recipe.needed_output(0, layer.steps * size),
                           recipe.needed_output(1, size), recipe.needed_output(2, size)});
    }
    recipe.add(layer, inputs,
               {recipe.needed_output(0, element_count(projected)),
                recipe.needed_output(1, projected[2] * width), recipe.needed_output(2, size),
                recipe.needed_output(3, size), recipe.needed_output(5, width)});
    if (context.has_output(4)) {
        recipe.zero(Recipe::output(4), context.out(4));  // of the peepholes
    }
}

constexpr auto kGpuTrainingOperators = std::to_array<GpuOperator>({
    {kActivationGrad, activation},
    {kAdamUpdate, update},
    {kAverageUpdate, average},
    {kBatchNormGrad, batch_norm_gradient},
    {kBatchNormTraining, batch_norm_training},
    {kDrop, drop},
    {kLayerNormGrad, layer_norm_gradient},
    {kSgdUpdate, update},
    {kSoftmaxGrad, softmax_gradient},
    {"Steps", recur},
    {kStepsGrad, recur},
});

}  // namespace

std::span<const GpuOperator> gpu_training_operators() {
    return kGpuTrainingOperators;
}

}  // namespace opscope::engine

// The GPU's operators that work element by element.
#include "engine/cuda/recipe.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

using gpu::Function;
using Kind = Activation::Kind;

// Of the first `count` inputs, broadcast to the output.
void add_map(const Context& context, Recipe& recipe, gpu::Map map, int count) {
    const TensorType& out = context.out();
    map.shape = out.shape;
    map.output = {out.strides(), 0, gpu_type(out.dtype)};
    std::vector<Slot> inputs;
    for (int i = 0; i < count; ++i) {
        const TensorType& input = context.in(i);
        map.inputs.push_back({input.broadcast_strides(out.rank()), 0, gpu_type(input.dtype)});
        inputs.push_back(recipe.input(i));
        if (input.count() != 1 && input.count() != out.count()) {
            recipe.depends_on("broadcast");
            map.naive = context.options().broadcast == Variant::Naive;
        }
    }
    recipe.add(map, inputs, {Recipe::output()});
}

template <Function Which>
void any_numbers(const Context& context, Recipe& recipe) {
    add_map(context, recipe, {Which}, context.input_count());
}

template <Function Which>
void real_numbers(const Context& context, Recipe& recipe) {
    if (!is_float(context.in(0).dtype)) {
        throw NotOnGpu();
    }
    any_numbers<Which>(context, recipe);
}

// One that a product can end with, whose row therefore describes it.
void described(const Context& context, Recipe& recipe) {
    const std::optional<Activation> activation = operator_of(context.node()).activation(context);
    if (!activation) {
        throw NotOnGpu();
    }
    add_map(context, recipe, {.activation = *activation}, 1);
}

template <Kind Which>
void plain(const Context& context, Recipe& recipe) {
    add_map(context, recipe, {.activation = {Which, context.attributes().get("alpha", 1.0F)}}, 1);
}

void quantize(const Context& context, Recipe& recipe) {
    recipe.depends_on("quant");
    add_map(context, recipe,
            {.function = Function::Quantize,
             .alpha = context.attributes().get<float>("scale"),
             .beta = static_cast<float>(context.attributes().get<int64_t>("shift"))},
            1);
}

constexpr auto kGpuElementOperators = std::to_array<GpuOperator>({
    {"Abs", any_numbers<Function::Abs>},
    {"Add", any_numbers<Function::Add>},
    {"And", any_numbers<Function::And>},
    {"Cast", any_numbers<Function::Identity>},
    {"Ceil", real_numbers<Function::Ceil>},
    {"Clip", described},
    {"Cos", plain<Kind::Cos>},
    {"Div", any_numbers<Function::Div>},
    {"Elu", described},
    {"Equal", any_numbers<Function::Equal>},
    {"Erf", plain<Kind::Erf>},
    {"Exp", plain<Kind::Exp>},
    {"Floor", real_numbers<Function::Floor>},
    {kFromLevels, any_numbers<Function::FromLevels>},
    {"Gelu", described},
    {"Greater", any_numbers<Function::Greater>},
    {"GreaterOrEqual", any_numbers<Function::GreaterOrEqual>},
    {"HardSigmoid", described},
    {"HardSwish", described},
    {"LeakyRelu", described},
    {"Less", any_numbers<Function::Less>},
    {"LessOrEqual", any_numbers<Function::LessOrEqual>},
    {"Log", plain<Kind::Log>},
    {"Max", any_numbers<Function::Max>},
    {"Min", any_numbers<Function::Min>},
    {"Mul", any_numbers<Function::Mul>},
    {"Neg", any_numbers<Function::Neg>},
    {"Or", any_numbers<Function::Or>},
    {"Pow", real_numbers<Function::Pow>},
    {"PRelu", real_numbers<Function::PRelu>},
    {kQuantize, quantize},
    {"Reciprocal", real_numbers<Function::Reciprocal>},
    {"Relu", described},
    {"Round", real_numbers<Function::Round>},
    {"Sigmoid", described},
    {"Sign", any_numbers<Function::Sign>},
    {"Sin", plain<Kind::Sin>},
    {"Softplus", plain<Kind::Softplus>},
    {"Softsign", plain<Kind::Softsign>},
    {"Sqrt", real_numbers<Function::Sqrt>},
    {"Sub", any_numbers<Function::Sub>},
    {"Swish", described},
    {"Tanh", described},
    {"ThresholdedRelu", plain<Kind::ThresholdedRelu>},
    {kToLevels, any_numbers<Function::ToLevels>},
    {"Where", any_numbers<Function::Where>},
    {"Xor", any_numbers<Function::Xor>},
});

}  // namespace

std::span<const GpuOperator> gpu_element_operators() {
    return kGpuElementOperators;
}

}  // namespace opscope::engine

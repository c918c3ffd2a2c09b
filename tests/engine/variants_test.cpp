// The kernels that come in two forms: each against its definition, under every build.
#include "engine/core/conversion.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

std::vector<Options> every_variant() {
    std::vector<Options> builds;
    for (const Variant variant : {Variant::Tuned, Variant::Naive}) {
        builds.push_back({.index = IndexWidth::Bits32,
                          .threads = 3,
                          .broadcast = variant,
                          .batchnorm = variant});
        builds.push_back({.index = IndexWidth::Bits64,
                          .threads = 1,
                          .broadcast = variant,
                          .batchnorm = variant});
    }
    return builds;
}

// One axis may be long, so that threads share the work and blocks repeat.
Shape some_shape(Dice& dice, int least_rank) {
    Shape shape(dice.between(least_rank, 4));
    std::ranges::generate(shape, [&] { return dice.between(1, 6); });
    if (!shape.empty() && dice.chance(0.5)) {
        shape[dice.between(0, std::ssize(shape) - 1)] =
            dice.between(7, 70'000 / element_count(shape));
    }
    return shape;
}

Shape narrowed(Shape shape, Dice& dice) {
    for (int64_t& size : shape) {
        size = dice.chance(0.5) ? 1 : size;
    }
    return {shape.begin() + (dice.chance(0.3) ? dice.between(0, std::ssize(shape)) : 0),
            shape.end()};
}

TEST(Variants, BroadcastsMatchTheirDefinition) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape shape = some_shape(dice, 0);
        const DType dtype = std::array{DType::F32, DType::I8, DType::F16, DType::F64}[seed % 4];
        const Tensor a =
            cast(cast(random_floats(narrowed(shape, dice), seed, 0, 30), DType::I8), DType::F32);
        const Tensor b = random_floats(narrowed(shape, dice), seed + 1, 0, 1);
        Builder net;
        const ValueId x = fixed_input(net, "a", a.shape());
        const ValueId y = fixed_input(net, "b", b.shape());
        const ValueId typed = net.add("Cast", "typed", {x}, {{{"to", code_of(dtype)}}});
        const Graph graph = net.finish(
            {net.add("Expand", "wide", {typed, net.list(shape)}),
             net.add("Where", "least",
                     {net.add("Less", "less", {x, y}), x, net.add("Sub", "gap", {x, y})})});
        const auto wide = tabulate(shape, [&](const Shape& at) { return element(a, at); });
        const auto least = tabulate(broadcast_shapes(a.shape(), b.shape()), [&](const Shape& at) {
            return element(a, at) < element(b, at)
                       ? element(a, at)
                       : static_cast<float>(element(a, at) - element(b, at));
        });
        for (const Options& options : every_variant()) {
            const Tensors outputs = outputs_of(graph, options, {{"a", a}, {"b", b}});
            ASSERT_EQ(outputs[0].tensor.to_doubles(), wide);
            ASSERT_EQ(outputs[1].tensor.to_doubles(), least);
        }
    }
}

TEST(Variants, BroadcastsAndBatchNormReadChannelsLast) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {2, 3, 5, 4});
    const ValueId image = net.add("Conv", "conv", {x, net.weight("w", {3, 3, 1, 1}, 0, 1)});
    const ValueId ones = net.weight("ones", {3}, 1, 0.1F);
    const Graph graph =
        net.finish({image, net.add("Expand", "wide", {image, net.list({3, 1, 1, 1, 1})}),
                    net.add("Mul", "scaled", {image, net.weight("s", {5, 1}, 2, 0)}),
                    net.add("BatchNormalization", "norm", {image, ones, ones, ones, ones},
                            {{{"epsilon", 0.0F}}})});
    for (const Options& options : every_variant()) {
        const Tensors out = outputs_of(graph, options, seeded_inputs(graph));
        const Tensor& plain = out[0].tensor;
        EXPECT_EQ(out[1].tensor.to_doubles(),
                  tabulate({3, 2, 3, 5, 4}, [&](const Shape& at) { return element(plain, at); }));
        EXPECT_EQ(out[2].tensor.to_doubles(),
                  tabulate(plain.shape(), [&](const Shape& at) { return 2 * element(plain, at); }));
        EXPECT_LT(relative_error(out[3].tensor,
                                 tabulate(plain.shape(),
                                          [&](const Shape& at) {
                                              const double p =
                                                  element(graph.values[ones].constant, {at[1]});
                                              return (element(plain, at) - p) * std::sqrt(p) + p;
                                          })),
                  1e-6);
    }
}

// The result, and the gradients of the data, gamma and beta.
std::array<std::vector<double>, 4> batch_norm_formulas(const Graph& graph,
                                                       const std::vector<ValueId>& stored,
                                                       const Tensors& inputs, int64_t axis,
                                                       bool fixed) {
    const Shape& shape = inputs[0].tensor.shape();
    std::array expected{inputs[0].tensor.to_doubles(), inputs[1].tensor.to_doubles(),
                        std::vector<double>(shape[axis]), std::vector<double>(shape[axis])};
    const int64_t inner =
        inputs[0].tensor.type().count(static_cast<int>(axis) + 1, static_cast<int>(shape.size()));
    for (int64_t i = 0; i < element_count(shape); ++i) {
        const int64_t c = i / inner % shape[axis];
        const auto of = [&](int which) -> double {
            return graph.values[stored[which]].constant.data<float>()[c];
        };
        const double inverse = 1 / std::sqrt(of(3) + 1e-3);
        const double unit = (expected[0][i] - of(2)) * inverse;
        expected[2][c] += fixed ? 0 : expected[1][i] * unit;
        expected[3][c] += expected[1][i];
        expected[0][i] = unit * (fixed ? 1 : of(0)) + of(1);
        expected[1][i] *= inverse * (fixed ? 1 : of(0));
    }
    return expected;
}

TEST(Variants, FrozenBatchNormMatchesItsFormulasOnEveryAxis) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape shape = seed == 0 ? Shape{600'000, 2} : some_shape(dice, 1);
        const int64_t axis = seed == 0 ? 1 : dice.between(0, std::ssize(shape) - 1);
        const DType dtype = seed % 2 == 0 ? DType::F32 : DType::F16;
        const bool fixed = dice.chance(0.4);
        const Tensors inputs{{"x", cast(random_floats(shape, seed, 1, 2), dtype)},
                             {"dy", cast(random_floats(shape, seed + 99, 1, 1), dtype)}};
        Builder net;
        const ValueId x = fixed_input(net, "x", shape, dtype);
        const ValueId dy = fixed_input(net, "dy", shape, dtype);
        std::vector<ValueId> stored;
        for (const char* name : {"gamma", "beta", "mean", "variance"}) {
            stored.push_back(net.weight(name, {shape[axis]}, stored.size() == 2 ? -1 : 1, 0.2F));
        }
        const Attributes settings{
            {{"axis", std::to_string(axis)}, {"fix_gamma", std::string(fixed ? "True" : "False")}}};
        const ValueId y = net.add("mxnet.BatchNorm", "y",
                                  {x, stored[0], stored[1], stored[2], stored[3]}, settings);
        Graph graph = net.finish(
            {y, net.add("mxnet._backward_BatchNorm", "dx",
                        {dy, kAbsent, kAbsent, x, stored[0], stored[1], stored[2], stored[3]},
                        settings)});
        for (const char* name : {"dgamma", "dbeta"}) {
            graph.nodes.back().outputs.push_back(graph.add_value(name));
            graph.outputs.push_back({name, graph.nodes.back().outputs.back()});
        }

        const auto expected = batch_norm_formulas(graph, stored, inputs, axis, fixed);
        for (const Options& options : every_variant()) {
            Session session(graph, options, inputs);
            ASSERT_EQ(session.plan().steps().size(), 2);
            const Tensors outputs = outputs_of(session);
            for (size_t i = 0; i < 4; ++i) {
                // Half of the last place of an f16, or a few of an f32.
                ASSERT_LT(relative_error(outputs[i].tensor, expected[i]),
                          i < 2 && dtype == DType::F16 ? 4.9e-4 : 2e-6)
                    << i;
            }
        }
    }
}

TEST(Variants, AReshapeInPlaceMovesNothingAndHarmsNoOtherReader) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {2, 3, 4, 5});
    const ValueId flat = net.add("Reshape", "flat", {x, net.list({-1})});
    const ValueId doubled = net.add("Add", "doubled", {x, x});
    const ValueId rows = net.add("Flatten", "rows", {doubled});
    const ValueId later = net.add("Neg", "later", {net.add("Add", "tripled", {doubled, x})});
    const ValueId image = net.add("Conv", "conv", {x, net.weight("w", {3, 1, 1, 1}, 2, 0)},
                                  {{{"group", int64_t{3}}}});
    const Graph graph = net.finish(
        {flat, rows, later, net.add("Reshape", "reordered", {image, net.list({6, 20})})});
    const Tensors inputs = seeded_inputs(graph);
    for (const bool copy : {false, true}) {
        Session session(graph, {.copy_reshapes = copy}, inputs);
        const Tensors outputs = outputs_of(session);
        for (size_t i = 0; i < 4; ++i) {
            std::vector<double> expected = inputs[0].tensor.to_doubles();
            std::ranges::transform(expected, expected.begin(), [&](double value) {
                return static_cast<float>(value * std::array{1, 2, -3, 2}[i]);
            });
            EXPECT_EQ(outputs[i].tensor.to_doubles(), expected) << i;
        }
        int reshapes = 0;
        for (const Step& step : session.plan().steps()) {
            if (std::ranges::count(step.kernel.keys, "reshape") > 0) {
                ++reshapes;
                EXPECT_EQ(step.buffers.in(0) != step.buffers.out(), copy);
                EXPECT_EQ(step.cost.bytes, copy ? 960 : 0);
            }
        }
        EXPECT_EQ(reshapes, 3);
    }
}

}  // namespace
}  // namespace opscope::engine

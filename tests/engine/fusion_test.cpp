
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

// Checks the fused graph against the unfused one under every build, and returns its steps.
std::vector<std::string> fused_steps(const Graph& graph) {
    const Tensors inputs = seeded_inputs(graph);
    const Tensors expected =
        outputs_of(graph, {.fusion = false, .kernels = Kernels::Library}, inputs);
    std::vector<std::string> types;
    for (const Options& options : every_build()) {
        Session session(graph, options, inputs);
        const Tensors outputs = outputs_of(session);
        for (size_t i = 0; i < outputs.size(); ++i) {
            EXPECT_LT(relative_error(outputs[i].tensor, expected[i].tensor.to_doubles()), 1e-5);
        }
        types = step_types(session);
    }
    return types;
}

ValueId number(Builder& net, float value) {
    return net.constant(Tensor::scalar(value));
}

ValueId conv_and_norm(Builder& net, const std::string& name, ValueId x) {
    x = net.add("Conv", name, {x, net.weight(name + ".w", {4, 4, 3, 3}, 0, 0.2F)},
                {{{"pads", Shape(4, 1)}}});
    return net.add("BatchNormalization", name + ".bn",
                   {x, net.weight(name + ".g", {4}, 1, 0.3F), net.weight(name + ".b", {4}, 0, 1),
                    net.weight(name + ".m", {4}, 0, 1), net.weight(name + ".v", {4}, 2, 0.3F)});
}

TEST(Fusion, AResidualBlockStaysChannelsLastAndKeepsItsSources) {
    Builder net;
    const ValueId a =
        net.add("Relu", "a", {conv_and_norm(net, "one", fixed_input(net, "x", {2, 4, 6, 5}))});
    const ValueId sum = net.add("Add", "sum", {conv_and_norm(net, "two", a), a});
    const Graph graph = net.finish({net.add("Clip", "y", {sum, number(net, 0), number(net, 2)})});
    EXPECT_THAT(fused_steps(graph), ElementsAre("Reorder", "Conv", "Conv", "Reorder"));
    const Session session(graph, {}, seeded_inputs(graph));
    EXPECT_THAT(session.plan().graph().nodes[1].sources, ElementsAre(0, 1, 2));
    EXPECT_THAT(session.plan().graph().nodes[2].sources, ElementsAre(3, 4, 5, 6));
}

Graph spelled_out_layer(float root, int64_t axis) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {8, 8});
    ValueId y = net.add("MatMul", "dense", {x, net.weight("w", {8, 8}, 0, 0.5F)});
    y = net.add("Add", "bias", {net.weight("b", {8}, 0, 1), y});
    const ValueId erf = net.add("Erf", "erf", {net.add("Div", "div", {y, number(net, root)})});
    y = net.add("Mul", "gated", {y, net.add("Add", "gate", {erf, number(net, 1)})});
    y = net.add("Mul", "gelu", {y, number(net, 0.5F)});
    const ValueId centred =
        net.add("Sub", "centred", {y, net.add("ReduceMean", "mean", {y, net.list({axis})})});
    y = net.add("ReduceMean", "variance",
                {net.add("Pow", "square", {centred, number(net, 2)}), net.list({axis})});
    y = net.add("Sqrt", "root", {net.add("Add", "padded", {y, number(net, 0.1F)})});
    y = net.add("Mul", "scaled",
                {net.add("Div", "unit", {centred, y}), net.weight("g", {8}, 1, 0.3F)});
    return net.finish({net.add("Add", "y", {y, net.weight("beta", {8}, 0, 1)})});
}

TEST(Fusion, GeluAndLayerNormAreRecognised) {
    EXPECT_THAT(fused_steps(spelled_out_layer(1.4142135F, -1)),
                ElementsAre("MatMul", "LayerNormalization"));
}

TEST(Fusion, LookalikesAreLeftAlone) {
    EXPECT_THAT(fused_steps(spelled_out_layer(1.5F, -1)), testing::Contains("Erf"));
    EXPECT_THAT(fused_steps(spelled_out_layer(1.4142135F, 0)), testing::Contains("Sqrt"));
}

TEST(Fusion, ATensorThatOthersReadIsKept) {
    Builder net;
    const ValueId product =
        net.add("MatMul", "dense", {fixed_input(net, "x", {3, 5}), net.weight("w", {5, 7}, 0, 1)});
    EXPECT_THAT(fused_steps(net.finish({net.add("Relu", "y", {product}), product})),
                ElementsAre("MatMul", "Relu"));
}

// Any value may be read many times or be an output, which also tries the arena's reuse.
TEST(Fusion, RandomGraphsKeepTheirResults) {
    for (int seed = 0; seed < 40; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        Builder net;
        std::vector<ValueId> values{fixed_input(net, "x", {2, 4, 4, 4})};
        const auto pick = [&] {
            return dice.chance(0.7) ? values.back()
                                    : values[dice.between(0, std::ssize(values) - 1)];
        };
        for (int i = 0; i < 14; ++i) {
            const std::string name = std::to_string(i);
            const ValueId x = pick();
            const Shape addend =
                std::vector<Shape>{{4}, {4, 1, 1}, {1}, {2, 4, 4, 4}}[dice.between(0, 3)];
            switch (dice.between(0, 7)) {
                case 0: values.push_back(conv_and_norm(net, name, x)); break;
                case 1:
                    values.push_back(
                        net.add("MatMul", name, {x, net.weight(name + ".w", {4, 4}, 0, 0.5F)}));
                    break;
                case 2:
                    values.push_back(
                        net.add("Conv", name, {x, net.weight(name + ".w", {4, 4, 1, 1}, 0, 0.5F)}));
                    break;
                case 3: values.push_back(net.add("Add", name, {x, pick()})); break;
                case 4:
                    values.push_back(
                        net.add("Add", name, {x, net.weight(name + ".b", addend, 0, 1)}));
                    break;
                case 5:
                    values.push_back(net.add("Reshape", name, {x, net.list({2, 4, 4, 4})}));
                    break;
                default:
                    values.push_back(
                        net.add(std::array{"Relu", "Gelu", "HardSwish", "Sigmoid", "Tanh",
                                           "HardSigmoid", "Identity"}[dice.between(0, 6)],
                                name, {x}));
            }
        }
        fused_steps(net.finish({values.back(), values[dice.between(0, 13)]}));
    }
}

}  // namespace
}  // namespace opscope::engine

// Attention and joined layers against the same graphs on a library's kernels, node by node.
#include <numeric>
#include <set>

#include "engine/runtime/calibration.h"
#include "engine/runtime/inspection.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

using testing::Contains;
using testing::Not;
using testing::StartsWith;

// Checks the results and that no source node is lost. Returns the kernels of one thread.
std::vector<std::string> checked_kernels(const Graph& graph, const Tensors& inputs) {
    const Tensors expected =
        outputs_of(graph, {.fusion = false, .kernels = Kernels::Library}, inputs);
    std::vector<std::string> names;
    for (const int threads : {3, 1}) {
        Session session(graph, {.threads = threads}, inputs);
        const Tensors outputs = outputs_of(session);
        for (size_t i = 0; i < outputs.size(); ++i) {
            EXPECT_LT(relative_error(outputs[i].tensor, expected[i].tensor.to_doubles()), 1e-5);
        }
        std::set<int> sources;
        for (const Node& node : session.plan().graph().nodes) {
            sources.insert(node.sources.begin(), node.sources.end());
        }
        EXPECT_EQ(sources.size(), graph.nodes.size());
        names.clear();
        for (const Step& step : session.plan().steps()) {
            names.push_back(step.kernel.implementation);
        }
    }
    return names;
}

std::vector<std::string> checked_kernels(const Graph& graph) {
    return checked_kernels(graph, seeded_inputs(graph));
}

ValueId transposed(Builder& net, const std::string& name, ValueId x, const Shape& order) {
    return net.add("Transpose", name, {x}, {{{"perm", order}}});
}

// An input that takes this shape after a random transposition, which may lie between reshapes.
ValueId shuffled_input(Builder& net, Dice& dice, const std::string& name, const Shape& shape) {
    Shape seen = shape;
    if (dice.chance(0.4)) {
        const int64_t axis = dice.between(0, 2);
        seen[axis + 1] *= seen[axis];
        seen.erase(seen.begin() + axis);
    }
    Shape order(seen.size());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = std::ssize(order) - dice.between(1, 2); i > 0; --i) {
        std::swap(order[i], order[dice.between(0, i)]);
    }
    Shape stored(seen.size());
    for (size_t axis = 0; axis < seen.size(); ++axis) {
        stored[order[axis]] = seen[axis];
    }
    ValueId x = transposed(net, name + ".turned", fixed_input(net, name, stored), order);
    x = net.add("Reshape", name + ".shaped", {x, net.list(shape)});
    return dice.chance(0.5)
               ? net.add("Mul", name + ".scaled", {net.constant(Tensor::scalar(0.7F)), x})
               : x;
}

TEST(Attention, ReadsAndWritesThroughAnyTransposition) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        Builder net;
        const int64_t batch = dice.between(1, 3);
        const int64_t heads = dice.between(1, 3);
        const int64_t queries = dice.between(1, seed % 4 == 0 ? 90 : 9);
        const int64_t keys = dice.between(1, 70);
        const int64_t depth = dice.between(1, 20);
        ValueId y = net.add("MatMul", "scores",
                            {shuffled_input(net, dice, "q", {batch, heads, queries, depth}),
                             shuffled_input(net, dice, "k", {batch, heads, depth, keys})});
        y = net.add("Div", "scaled", {y, net.constant(Tensor::scalar(3))});
        if (dice.chance(0.7)) {
            const Shape mask = std::vector<Shape>{
                {keys}, {batch, 1, 1, keys}, {queries, keys}, {heads, queries, keys}}[seed % 4];
            y = net.add("Add", "masked", {fixed_input(net, "mask", mask), y});
        }
        y = net.add("MatMul", "mixed",
                    {net.add("Softmax", "weights", {y}),
                     shuffled_input(net, dice, "v", {batch, heads, keys, dice.between(1, 40)})});
        y = transposed(net, "y", y,
                       std::vector<Shape>{{0, 2, 1, 3}, {2, 0, 1, 3}, {0, 1, 3, 2}}[seed % 3]);
        EXPECT_THAT(checked_kernels(net.finish({y})), Contains("simd:attention"));
    }
}

struct Spelling {
    int64_t axis = -1;
    float for_nan = 0;
    Shape mask{4, 6};
    bool gives_weights = false;
};

// As PyTorch's exporter writes it, with a guard for queries that may see nothing.
Graph guarded_attention(const Spelling& spelling) {
    Builder net;
    const auto heads = [&](const std::string& name, int64_t rows, const Shape& order) {
        return transposed(net, name + ".heads", fixed_input(net, name, {2, rows, 3, 8}), order);
    };
    const Tensor mask = random_floats(spelling.mask, 0, 0, 1);
    std::fill_n(mask.data<float>(), spelling.mask.back(), -INFINITY);
    ValueId y =
        net.add("MatMul", "scores", {heads("q", 4, {0, 2, 1, 3}), heads("k", 6, {0, 2, 3, 1})});
    const ValueId weights =
        net.add("Softmax", "weights", {net.add("Add", "masked", {y, net.constant(mask)})},
                {{{"axis", spelling.axis}}});
    y = net.add("Where", "guarded",
                {net.add("IsNaN", "nan", {weights}), net.constant(Tensor::scalar(spelling.for_nan)),
                 weights});
    const ValueId mixed = net.add("MatMul", "mixed", {y, heads("v", 6, {0, 2, 1, 3})});
    const ValueId result = transposed(net, "y", mixed, {0, 2, 1, 3});
    return spelling.gives_weights ? net.finish({result, y}) : net.finish({result});
}

TEST(Attention, IsOneStepEvenWithAGuardAgainstNan) {
    EXPECT_THAT(checked_kernels(guarded_attention({})), ElementsAre("simd:attention"));
}

TEST(Attention, ValuesThatAreItsOwnWeightsAreLeftAlone) {
    for (const bool turned : {false, true}) {
        Builder net;
        const ValueId scores =
            net.add("MatMul", "scores",
                    {fixed_input(net, "q", {1, 2, 16, 8}), fixed_input(net, "k", {1, 2, 8, 16})});
        const ValueId weights = net.add("Softmax", "weights", {scores});
        const ValueId values = turned ? transposed(net, "values", weights, {0, 1, 3, 2}) : weights;
        EXPECT_THAT(checked_kernels(net.finish({net.add("MatMul", "y", {weights, values})})),
                    Not(Contains("simd:attention")));
    }
}

TEST(Attention, LookalikesAreLeftAlone) {
    for (const Spelling& spelling :
         {Spelling{.axis = 2}, {.for_nan = 1}, {.mask = {4, 1}}, {.gives_weights = true}}) {
        EXPECT_THAT(checked_kernels(guarded_attention(spelling)), Not(Contains("simd:attention")));
    }
    const Graph graph = guarded_attention({});
    const Session narrow(graph, {.precision = DType::F16}, seeded_inputs(graph));
    EXPECT_THAT(step_types(narrow), Contains("Softmax"));
}

ValueId conv(Builder& net, const std::string& name, ValueId x, const Shape& filters,
             AttributeMap attributes = {}) {
    const float deviation = 1 / std::sqrt(static_cast<float>(filters[1] * filters[2] * filters[3]));
    x = net.add("Conv", name,
                {x, net.weight(name + ".w", filters, 0, deviation),
                 net.weight(name + ".b", {filters[0]}, 0, 1)},
                {std::move(attributes)});
    return net.add(name == "middle" ? "HardSwish" : "Relu", name + ".out", {x});
}

Graph random_chain(int seed) {
    Dice dice(seed);
    Builder net;
    const bool has_head = seed % 4 != 1;
    const int64_t channels = dice.between(100, 120);
    const int64_t side = has_head ? 30 : 60;
    ValueId x = fixed_input(net, "x", {1 + seed % 2, has_head ? 3 : channels, side + seed, side});
    if (has_head) {
        const int64_t kernel = dice.chance(0.5) ? 1 : 3;
        x = conv(net, "head", x, {channels, 3, kernel, kernel}, {{"pads", Shape(4, kernel / 2)}});
    }
    const auto pad = [&] { return dice.between(0, 1); };
    AttributeMap window{{"strides", Shape{dice.between(1, has_head ? 4 : 2), dice.between(1, 2)}},
                        {"pads", Shape{pad(), pad(), pad(), pad()}}};
    if (seed % 3 == 0) {
        window["kernel_shape"] = Shape{dice.between(2, 3), dice.between(2, 3)};
        window["ceil_mode"] = pad();
        x = net.add("MaxPool", "pool", {x}, {window});
    } else {
        window["group"] = channels;
        x = conv(net, "middle", x, {channels, 1, 3, 3}, window);
    }
    return net.finish({seed % 4 == 2 ? x : conv(net, "tail", x, {11, channels, 1, 1})});
}

TEST(JoinedLayers, BandsGiveWhatTheLayersGive) {
    for (int seed = 0; seed < 12; ++seed) {
        SCOPED_TRACE(seed);
        EXPECT_THAT(checked_kernels(random_chain(seed)), Contains(StartsWith("simd:bands(")));
    }
}

TEST(JoinedLayers, AConcatIsNormalizedAndActivatedOnTheWay) {
    for (int seed = 0; seed < 6; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        Builder net;
        const ValueId x = fixed_input(net, "x", {2, 3, dice.between(2, 20), dice.between(2, 20)});
        const int64_t left = dice.between(2, 40);
        const int64_t right = dice.between(2, 40);
        const ValueId twice = conv(net, "left", x, {left, 3, 1, 1});
        ValueIds operands{net.add("Concat", "all",
                                  {twice, conv(net, "right", x, {right, 3, 1, 1}), twice},
                                  {{{"axis", int64_t{1}}}})};
        for (const char* name : {"gamma", "beta", "mean", "variance"}) {
            operands.push_back(net.weight(name, {2 * left + right}, 1, 0.1F));
        }
        const ValueId y = net.add("BatchNormalization", "norm", operands);
        const Graph graph = net.finish({net.add(seed % 2 == 0 ? "Relu" : "Tanh", "y", {y})});
        EXPECT_THAT(checked_kernels(graph), Contains(StartsWith("simd:scaled_concat(")));
    }
}

// Only the model's input and its output change their layout.
TEST(JoinedLayers, TranspositionsBetweenConvolutionsAreViews) {
    Builder net;
    const ValueId x = conv(net, "first", fixed_input(net, "x", {2, 3, 5, 7}), {20, 3, 1, 1});
    ValueId y = transposed(net, "last", x, {0, 2, 3, 1});
    y = net.add("MatMul", "dense", {y, net.weight("w", {20, 20}, 0, 0.2F)});
    y = net.add("Add", "sum", {transposed(net, "back", y, {0, 3, 1, 2}), x});
    const auto kernels = checked_kernels(net.finish({conv(net, "second", y, {12, 20, 1, 1})}));
    EXPECT_EQ(std::ranges::count(kernels, "view"), 2);
    EXPECT_EQ(std::ranges::count(kernels, "strided_copy:i64"), 2);
}

Graph inverted_residual() {
    Builder net;
    const ValueId x = fixed_input(net, "x", {1, 16, 32, 32});
    ValueId y = conv(net, "head", x, {96, 16, 1, 1});
    y = conv(net, "middle", y, {96, 1, 3, 3}, {{"group", int64_t{96}}, {"pads", Shape(4, 1)}});
    y = net.add("Conv", "tail", {y, net.weight("tail.w", {16, 96, 1, 1}, 0, 0.1F)});
    y = net.add("Add", "sum", {y, x});
    const ValueId left = conv(net, "left", y, {11, 16, 1, 1});
    const ValueId right = conv(net, "right", y, {64, 16, 3, 3}, {{"pads", Shape(4, 1)}});
    return net.finish({net.add("Concat", "y", {left, right}, {{{"axis", int64_t{1}}}})});
}

TEST(JoinedLayers, NameTheirKernels) {
    EXPECT_THAT(
        checked_kernels(inverted_residual()),
        ElementsAre("strided_copy:i64", "simd:bands(tiled_product,depthwise_3x3,tiled_product)",
                    "simd:side_by_side(tiled_product,winograd_4x4)", "strided_copy:i64"));
}

std::map<std::string, std::vector<double>> inspected(Plan& plan, std::string_view zeroed = {}) {
    std::map<std::string, std::vector<double>> found;
    visit_results(plan, results_of(plan), [&](const Result& result) {
        const Tensor tensor = read_result(plan, result);
        found[result.key] = tensor.to_doubles();
        if (result.key == zeroed) {
            replace_result(plan, result, random_floats(tensor.shape(), 0, 0, 0));
        }
    });
    return found;
}

TEST(JoinedLayers, CanBeInspectedOneByOne) {
    const Graph graph = inverted_residual();
    Session joined(graph, {.threads = 1}, seeded_inputs(graph));
    Session apart(graph, {.kernels = Kernels::Library}, seeded_inputs(graph));
    const Tensor timed = outputs_of(joined)[0].tensor;
    EXPECT_EQ(inspected(joined.plan()).at("y"), timed.to_doubles());
    for (const std::string_view zeroed : {"", "middle.out", "left.out"}) {
        const auto actual = inspected(joined.plan(), zeroed);
        const auto expected = inspected(apart.plan(), zeroed);
        ASSERT_EQ(actual.size(), 6);
        for (const auto& [name, values] : expected) {
            EXPECT_LT(
                relative_error(Tensor::doubles({std::ssize(values)}, actual.at(name)), values),
                1e-5);
        }
    }
}

TEST(JoinedLayers, HideNoInputFromCalibration) {
    const Graph graph = inverted_residual();
    const Tensors inputs = seeded_inputs(graph);
    const Options options{.quant = Quantization::Shifted};
    const Session session(graph, options, inputs, calibrate(graph, options, std::span(&inputs, 1)));
    EXPECT_EQ(std::ranges::count(step_types(session), "QConv"), 5);
}

}  // namespace
}  // namespace opscope::engine

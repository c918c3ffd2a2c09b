// Seeded shapes through the tuned kernels, against each operator's definition.
#include <numeric>

#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

// Now and then large enough for threads, and now and then empty.
Shape random_shape(Dice& dice, int64_t least_rank = 0) {
    Shape shape(dice.between(least_rank, 4));
    std::ranges::generate(shape, [&] { return dice.chance(0.03) ? 0 : dice.between(1, 6); });
    if (shape.size() >= 2 && dice.chance(0.05)) {
        shape[dice.between(0, std::ssize(shape) - 1)] =
            40'001 / std::max<int64_t>(element_count(shape), 1) * 3;
    }
    return shape;
}

Shape narrowed(Dice& dice, Shape shape) {
    shape.erase(shape.begin(), shape.begin() + dice.between(0, std::ssize(shape)));
    std::ranges::replace_if(shape, [&](int64_t) { return dice.chance(0.3); }, 1);
    return shape;
}

// A pooling of one pixel changes no value, and leaves its output channels-last.
ValueId in_any_layout(Builder& net, Dice& dice, const std::string& name, const Shape& shape) {
    const ValueId x = fixed_input(net, name, shape);
    if (shape.size() < 3 || element_count(shape) == 0 || dice.chance(0.5)) {
        return x;
    }
    return net.add("MaxPool", name + ".pool", {x},
                   {{{"kernel_shape", Shape(shape.size() - 2, 1)}}});
}

template <typename Formula>
void expect_result(const Graph& graph, const Shape& shape, double tolerance,
                   const Formula& formula) {
    const Tensors inputs = seeded_inputs(graph);
    const std::vector<double> expected =
        tabulate(shape, [&](const Shape& at) { return formula(inputs, at); });
    for (const Options& options : every_build()) {
        const Tensor result = outputs_of(graph, options, inputs)[0].tensor;
        ASSERT_EQ(result.shape(), shape);
        ASSERT_LE(relative_error(result, expected), tolerance);
    }
}

TEST(Operators, BroadcastingFollowsTheDefinitionInAnyLayout) {
    for (int seed = 0; seed < 150; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape full = random_shape(dice);
        const Shape a = narrowed(dice, full);
        const Shape b = dice.chance(0.5) ? full : narrowed(dice, full);
        Builder net;
        const ValueId x = in_any_layout(net, dice, "a", a);
        const ValueId y = in_any_layout(net, dice, "b", b);
        const ValueId chosen = net.add(
            "Where", "y", {net.add("Less", "less", {x, y}), net.add("Sub", "sub", {x, y}), y});
        expect_result(net.finish({chosen}), broadcast_shapes(a, b), 0,
                      [](const Tensors& in, const Shape& at) {
                          const auto left = static_cast<float>(element(in[0].tensor, at));
                          const auto right = static_cast<float>(element(in[1].tensor, at));
                          return left < right ? left - right : right;
                      });
    }
}

TEST(Operators, TransposeOfASteppedSliceFollowsTheDefinition) {
    for (int seed = 0; seed < 150; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape shape = random_shape(dice, 1);
        Shape order(shape.size());
        std::iota(order.begin(), order.end(), 0);
        const Shape axes = order;
        std::ranges::shuffle(order, dice.engine());
        Shape starts;
        Shape steps;
        Shape ends;
        Shape counts;
        for (const int64_t size : shape) {
            starts.push_back(dice.between(0, std::clamp<int64_t>(size - 1, 0, 3)));
            steps.push_back(dice.between(1, 3) * (dice.chance(0.3) ? -1 : 1));
            ends.push_back(steps.back() > 0 ? INT64_MAX : INT64_MIN);
            counts.push_back(0);
            for (int64_t i = starts.back(); i >= 0 && i < size; i += steps.back()) {
                ++counts.back();
            }
        }
        Shape result;
        std::ranges::transform(order, std::back_inserter(result),
                               [&](int64_t axis) { return counts[axis]; });
        Builder net;
        const ValueId cut = net.add("Slice", "cut",
                                    {in_any_layout(net, dice, "x", shape), net.list(starts),
                                     net.list(ends), net.list(axes), net.list(steps)});
        expect_result(net.finish({net.add("Transpose", "y", {cut}, {{{"perm", order}}})}), result,
                      0, [&](const Tensors& in, const Shape& at) {
                          Shape from(at.size());
                          for (size_t i = 0; i < at.size(); ++i) {
                              from[order[i]] = starts[order[i]] + at[i] * steps[order[i]];
                          }
                          return element(in[0].tensor, from);
                      });
    }
}

TEST(Operators, SumsAlongAnyAxesFollowTheDefinition) {
    for (int seed = 0; seed < 150; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape shape = random_shape(dice, 1);
        Shape axes;
        Shape kept = shape;
        Shape summed(shape.size(), 1);
        for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
            if (dice.chance(0.5) || (axes.empty() && axis + 1 == std::ssize(shape))) {
                axes.push_back(axis);
                std::swap(kept[axis], summed[axis]);
            }
        }
        Builder net;
        const ValueId sum =
            net.add("ReduceSum", "y", {in_any_layout(net, dice, "x", shape), net.list(axes)});
        expect_result(net.finish({sum}), kept, 1e-7, [&](const Tensors& in, const Shape& at) {
            const std::vector<double> terms = tabulate(summed, [&](Shape from) {
                std::ranges::transform(from, at, from.begin(), std::plus{});
                return element(in[0].tensor, from);
            });
            return std::accumulate(terms.begin(), terms.end(), 0.0);
        });
    }
}

TEST(Operators, MatMulBroadcastsItsBatches) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape batch{dice.between(1, 3), dice.between(1, 3)};
        const int64_t depth = dice.between(0, 40);
        Shape a = narrowed(dice, batch);
        Shape b = narrowed(dice, batch);
        Shape shape = broadcast_shapes(a, b);
        shape.insert(shape.end(), {dice.between(1, 9), dice.between(1, 35)});
        a.insert(a.end(), {shape[shape.size() - 2], depth});
        b.insert(b.end(), {depth, shape.back()});
        const Tensor weights = random_floats(b, seed, 0, 1);
        const bool constant = dice.chance(0.5);
        Builder net;
        const ValueId x = fixed_input(net, "a", a);
        const ValueId y = net.add("MatMul", "y",
                                  {x, constant ? net.constant(weights) : fixed_input(net, "b", b)});
        expect_result(net.finish({y}), shape, 1e-5, [&](const Tensors& in, const Shape& at) {
            double sum = 0;
            Shape left = at;
            Shape right = at;
            for (int64_t k = 0; k < depth; ++k) {
                left.back() = right[at.size() - 2] = k;
                sum +=
                    element(in[0].tensor, left) * element(constant ? weights : in[1].tensor, right);
            }
            return sum;
        });
    }
}

struct ConvCase {
    int64_t groups = 1;
    Shape input;
    Shape filters;
    Shape output;
    Shape strides;
    Shape dilations;
    Shape pads;
};

ConvCase random_conv(Dice& dice) {
    ConvCase conv{.groups = dice.chance(0.5) ? 1 : dice.between(2, 18)};
    const int64_t most = conv.groups == 1 ? 12 : 2;
    const int64_t rank = dice.between(1, 3);
    conv.filters = {conv.groups * dice.between(1, most), dice.between(1, most)};
    conv.input = {dice.between(1, 2), conv.groups * conv.filters[1]};
    conv.output = {conv.input[0], conv.filters[0]};
    conv.pads.resize(2 * rank);
    const bool pointwise = dice.chance(0.2);
    for (int64_t axis = 0; axis < rank; ++axis) {
        conv.filters.push_back(pointwise ? 1 : dice.between(1, 3));
        conv.strides.push_back(pointwise ? 1 : dice.between(1, 3));
        conv.dilations.push_back(dice.between(1, 2));
        conv.pads[axis] = pointwise ? 0 : dice.between(0, 2);
        conv.pads[rank + axis] = pointwise ? 0 : dice.between(0, 2);
        const int64_t reach = (conv.filters.back() - 1) * conv.dilations.back() + 1;
        conv.input.push_back(reach + dice.between(0, rank == 1 ? 400 : 7 - 2 * rank));
        conv.output.push_back(
            (conv.input.back() + conv.pads[axis] + conv.pads[rank + axis] - reach) /
                conv.strides.back() +
            1);
    }
    return conv;
}

double convolve(const ConvCase& conv, const Tensor& image, const Tensor& weights, const Shape& at) {
    const Shape filter(conv.filters.begin() + 1, conv.filters.end());
    const int64_t count = element_count(filter);
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) {
        const Shape tap = coordinates(i, filter);
        int64_t position =
            at[0] * conv.input[1] + at[1] / (conv.filters[0] / conv.groups) * filter[0] + tap[0];
        bool inside = true;
        for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
            const int64_t x = at[axis + 2] * conv.strides[axis] +
                              tap[axis + 1] * conv.dilations[axis] - conv.pads[axis];
            inside = inside && x >= 0 && x < conv.input[axis + 2];
            position = position * conv.input[axis + 2] + x;
        }
        sum += inside ? double{image.data<float>()[position]} *
                            weights.data<float>()[at[1] * count + i]
                      : 0;
    }
    return sum;
}

TEST(Operators, ConvolutionWithItsEpilogueFollowsTheDefinition) {
    for (int seed = 0; seed < 80; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const ConvCase conv = random_conv(dice);
        const Tensor weights = random_floats(conv.filters, seed, 0, 1);
        const Tensor bias = random_floats({conv.filters[0]}, seed + 1, 0, 1);
        const bool constant = dice.chance(0.7);
        Builder net;
        const ValueId x = fixed_input(net, "x", conv.input);
        const ValueId residual = fixed_input(net, "residual", conv.output);
        ValueId y =
            net.add("Conv", "conv",
                    {x, constant ? net.constant(weights) : fixed_input(net, "w", conv.filters),
                     net.constant(bias)},
                    {{{"group", conv.groups},
                      {"strides", conv.strides},
                      {"dilations", conv.dilations},
                      {"pads", conv.pads}}});
        y = net.add("LeakyRelu", "y", {net.add("Add", "add", {residual, y})}, {{{"alpha", 0.5F}}});
        expect_result(net.finish({y}), conv.output, 1e-5, [&](const Tensors& in, const Shape& at) {
            const double sum = convolve(conv, in[0].tensor, constant ? weights : in[2].tensor, at) +
                               element(bias, {at[1]}) + element(in[1].tensor, at);
            return sum < 0 ? sum / 2 : sum;
        });
    }
}

std::string refusal(const std::string& op, const std::vector<Tensor>& constants,
                    const Attributes& attributes = {}) {
    Builder net;
    std::vector<ValueId> inputs{fixed_input(net, "x", {1, 4, 5, 5})};
    for (const Tensor& constant : constants) {
        inputs.push_back(net.constant(constant));
    }
    const Graph graph = net.finish({net.add(op, "culprit", inputs, attributes)});
    const std::string message = rejection([&] { outputs_of(graph, {}, seeded_inputs(graph)); });
    EXPECT_THAT(message, HasSubstr("node 'culprit' (" + op + ")"));
    return message;
}

TEST(Operators, BadNodesAreRefusedByName) {
    const Tensor weights = random_floats({2, 4, 3, 3}, 0, 0, 1);
    EXPECT_THAT(refusal("Gather", {Tensor::list({1})}), HasSubstr("index 1 is out of range"));
    EXPECT_THAT(refusal("Reshape", {Tensor::list({7, -1})}), HasSubstr("cannot reshape"));
    EXPECT_THAT(refusal("Expand", {Tensor::list({INT64_MAX, 1, 1, 1})}), HasSubstr("too many"));
    EXPECT_THAT(refusal("Add", {weights}), HasSubstr("do not broadcast"));
    EXPECT_THAT(refusal("Add", {}), HasSubstr("needs 2"));
    EXPECT_THAT(refusal("Relu", {}, {{{"slope", 1.0F}}}), HasSubstr("'slope' is not supported"));
    EXPECT_THAT(refusal("Softmax", {}, {{{"axis", int64_t{4}}}}), HasSubstr("axis 4"));
    EXPECT_THAT(refusal("Softmax", {}, {{{"axis", 1.0F}}}), HasSubstr("wrong type"));
    EXPECT_THAT(refusal("Transpose", {}, {{{"perm", Shape{0, 0, 1, 2}}}}), HasSubstr("twice"));
    EXPECT_THAT(refusal("Conv", {weights}, {{{"strides", Shape{0, 1}}}}),
                HasSubstr("out of range"));
    EXPECT_THAT(refusal("Conv", {weights}, {{{"group", int64_t{0}}}}), HasSubstr("0 groups"));
    EXPECT_THAT(refusal("MaxPool", {}, {{{"kernel_shape", Shape{9, 9}}}}),
                HasSubstr("does not fit"));
    EXPECT_THAT(refusal("MaxPool", {}, {{{"kernel_shape", Shape{INT64_MIN, 1}}}}),
                HasSubstr("out of range"));
}

}  // namespace
}  // namespace opscope::engine

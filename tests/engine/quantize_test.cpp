#include "engine/cpu/backend.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/inspection.h"
#include "engine/runtime/model.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

struct Layer {
    Tensor input;
    Tensor weights;
    Tensor bias;  // may not exist
};

Graph graph_of(const Layer& layer, const std::string& op = "Gemm", Attributes attributes = {}) {
    Builder net;
    std::vector<ValueId> inputs{fixed_input(net, "x", layer.input.shape()),
                                net.constant(layer.weights)};
    if (layer.bias.exists()) {
        inputs.push_back(net.constant(layer.bias));
    }
    return net.finish({net.add(op, "layer", inputs, std::move(attributes))});
}

Session quantized(const Graph& graph, const Options& options, const Tensors& inputs) {
    return {graph, options, inputs, calibrate(graph, options, std::span(&inputs, 1))};
}

// The documented scheme in 64-bit integers, with the shift taken off each activation directly.
class IntegerReference {
public:
    IntegerReference(const Layer& layer, const Options& options, int channel_axis)
        : layer_(layer), shifted_(options.quant == Quantization::Shifted) {
        const auto [least, most] = std::ranges::minmax(layer.input.to_doubles());
        const double low = std::min(least, 0.0);
        const double high = std::max(most, 0.0);
        scale_ = shifted_ ? bounded(255.5, high - low) : bounded(127.5, std::max(-low, high));
        shift_ = shifted_ ? std::min(255LL, std::llrint(-low * scale_)) : 0;

        const int64_t channels = layer.weights.shape()[channel_axis];
        std::vector<double> extents(channels);
        std::vector<double> biases = layer.bias.exists() ? layer.bias.to_doubles() : extents;
        for (int64_t i = 0; i < layer.weights.type().count(); ++i) {
            double& extent = extents[coordinates(i, layer.weights.shape())[channel_axis]];
            extent = std::max<double>(extent, std::abs(layer.weights.data<float>()[i]));
        }
        std::ranges::transform(biases, biases.begin(), [](double bias) { return std::abs(bias); });
        for (int64_t c = 0; c < channels; ++c) {
            const double extent = options.channel_scales ? extents[c] : std::ranges::max(extents);
            const double bias = options.channel_scales ? biases[c] : std::ranges::max(biases);
            const float usual = bounded(options.weight_bits == 7 ? 63 : 127, extent);
            const double fitting = 0x1p30 / (bias * scale_);
            const bool lowered = usual > fitting || (extent == 0 && bias != 0);
            overflows = overflows || (lowered && extent != 0);
            weight_scales_.push_back(lowered ? static_cast<float>(std::min(fitting, 1e18)) : usual);
        }
    }

    // The term of one activation and one weight of this channel.
    [[nodiscard]] int64_t term(const Shape& activation, const Shape& weight,
                               int64_t channel) const {
        const int64_t level =
            std::llrint(static_cast<float>(element(layer_.input, activation)) * scale_) + shift_;
        return (std::clamp<int64_t>(level, shifted_ ? 0 : -128, shifted_ ? 255 : 127) - shift_) *
               std::llrint(static_cast<float>(element(layer_.weights, weight)) *
                           weight_scales_[channel]);
    }

    [[nodiscard]] double result(int64_t sum, int64_t channel) const {
        const double both = double{scale_} * weight_scales_[channel];
        sum += layer_.bias.exists() ? std::llrint(element(layer_.bias, {channel}) * both) : 0;
        return static_cast<float>(sum) * static_cast<float>(1 / both);
    }

    bool overflows = false;

private:
    static float bounded(double levels, double extent) {
        return extent == 0 ? 1 : static_cast<float>(std::clamp(levels / extent, 1e-18, 1e18));
    }

    Layer layer_;
    bool shifted_;
    float scale_ = 1;
    int64_t shift_ = 0;
    std::vector<float> weight_scales_;
};

// Ordinary values, or ones that are tiny, huge, one-sided, constant or all zero.
Tensor awkward_floats(const Shape& shape, Dice& dice) {
    const auto size =
        static_cast<float>(std::pow(10.0, dice.chance(0.5) ? 0 : dice.between(-12, 12)));
    const auto centre = static_cast<float>(dice.between(-2, 2) * 3);
    const float deviation = dice.chance(0.25) ? 0 : 1;
    return random_floats(shape, dice.between(0, 1 << 30), centre * size, deviation * size);
}

Options some_quantization(Options options, Dice& dice) {
    options.quant = dice.chance(0.3) ? Quantization::Signed : Quantization::Shifted;
    options.weight_bits = dice.chance(0.3) ? 7 : 0;
    options.channel_scales = dice.chance(0.6);
    return options;
}

TEST(Quantize, ProductsEqualAnExactIntegerReference) {
    int overflows = 0;
    int without_weights = 0;
    for (int seed = 0; seed < 160; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const bool deep = seed % 8 == 0;  // so that sums pass 2^24, where f32 would round them
        const Shape sizes{dice.between(1, deep ? 3 : 12),
                          deep ? dice.between(3000, 5000) : dice.between(1, 100),
                          dice.between(1, deep ? 3 : 40)};
        const Layer layer{awkward_floats({sizes[0], sizes[1]}, dice),
                          awkward_floats({sizes[1], sizes[2]}, dice),
                          dice.chance(0.8) ? awkward_floats({sizes[2]}, dice) : Tensor()};
        without_weights +=
            std::ranges::count(layer.weights.span<float>(), 0) == sizes[1] * sizes[2] ? 1 : 0;
        for (const Options& build : every_build()) {
            Session session =
                quantized(graph_of(layer), some_quantization(build, dice), {{"x", layer.input}});
            const IntegerReference reference(layer, session.options(), 1);
            ASSERT_THAT(step_types(session), ElementsAre("Quantize", "QGemm"));
            ASSERT_EQ(outputs_of(session)[0].tensor.to_doubles(),
                      tabulate({sizes[0], sizes[2]}, [&](const Shape& at) {
                          int64_t sum = 0;
                          for (int64_t k = 0; k < sizes[1]; ++k) {
                              sum += reference.term({at[0], k}, {k, at[1]}, at[1]);
                          }
                          return reference.result(sum, at[1]);
                      }));
            ASSERT_EQ(session.warnings().size(), reference.overflows ? 1 : 0);
            overflows += reference.overflows ? 1 : 0;
        }
    }
    EXPECT_GT(overflows, 20);
    EXPECT_GT(without_weights, 2);
}

// The reference leaves the padding out, which is what real zeros do.
TEST(Quantize, ConvolutionsEqualAnExactIntegerReference) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const int64_t groups = dice.between(1, 3);
        const bool depthwise = dice.chance(0.3);
        const int64_t own = depthwise ? 1 : dice.between(1, 5);
        const int64_t filters = depthwise ? 1 : dice.between(1, 4);
        const int64_t side = dice.between(1, 3);
        const int64_t pad = dice.between(0, side - 1);
        const int64_t stride = dice.between(1, 2);
        const Layer layer{awkward_floats({2, groups * own, 5, 6}, dice),
                          awkward_floats({groups * filters, own, side, side}, dice),
                          dice.chance(0.7) ? awkward_floats({groups * filters}, dice) : Tensor()};
        const Graph graph =
            graph_of(layer, "Conv",
                     {{{"group", groups}, {"pads", Shape(4, pad)}, {"strides", Shape(2, stride)}}});
        for (const Options& build : every_build()) {
            Session session =
                quantized(graph, some_quantization(build, dice), {{"x", layer.input}});
            const IntegerReference reference(layer, session.options(), 0);
            ASSERT_THAT(step_types(session), testing::Contains("QConv"));
            const Tensor result = outputs_of(session)[0].tensor;
            ASSERT_EQ(result.to_doubles(), tabulate(result.shape(), [&](const Shape& at) {
                          int64_t sum = 0;
                          for (int64_t i = 0; i < own * side * side; ++i) {
                              const Shape tap = coordinates(i, {own, side, side});
                              const int64_t y = at[2] * stride + tap[1] - pad;
                              const int64_t x = at[3] * stride + tap[2] - pad;
                              if (y >= 0 && y < 5 && x >= 0 && x < 6) {
                                  sum +=
                                      reference.term({at[0], at[1] / filters * own + tap[0], y, x},
                                                     {at[1], tap[0], tap[1], tap[2]}, at[1]);
                              }
                          }
                          return reference.result(sum, at[1]);
                      }));
        }
    }
}

Graph three_layers(bool show_middle) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {2, 4, 6, 6});
    const Attributes padded{{{"pads", Shape(4, 1)}}};
    const ValueId a =
        net.add("Conv", "block.a", {x, net.weight("wa", {8, 4, 3, 3}, 0, 0.2F)}, padded);
    const ValueId b =
        net.add("Conv", "block.b",
                {net.add("Relu", "relu", {a}), net.weight("wb", {8, 8, 3, 3}, 0, 0.2F)}, padded);
    const ValueId c = net.add("Conv", "head", {b, net.weight("wc", {3, 8, 1, 1}, 0, 0.2F)});
    return net.finish(show_middle ? std::vector{c, b} : std::vector{c});
}

TEST(Quantize, AdjacentLayersPassLevelsUnlessSomethingElseReadsThem) {
    for (const Quantization mode : {Quantization::Signed, Quantization::Shifted}) {
        for (const bool show_middle : {false, true}) {
            const Graph graph = three_layers(show_middle);
            Session kept = quantized(graph, {.quant = mode}, seeded_inputs(graph));
            Session apart =
                quantized(graph, {.quant = mode, .fusion = false}, seeded_inputs(graph));
            EXPECT_EQ(std::ranges::count(step_types(kept), "Quantize"), show_middle ? 2 : 1);
            EXPECT_EQ(std::ranges::count(step_types(apart), "Quantize"), 3);
            for (size_t i = 0; i < graph.outputs.size(); ++i) {
                EXPECT_EQ(outputs_of(kept)[i].tensor.to_doubles(),
                          outputs_of(apart)[i].tensor.to_doubles());
            }
        }
    }
}

Graph pooled_branches() {
    Builder net;
    const ValueId x = fixed_input(net, "x", {2, 4, 7, 7});
    const auto branch = [&](const std::string& name) {
        const ValueId weights = net.weight(name + ".w", {9, 4, 1, 1}, 0, 0.5F);
        return net.add("Relu", name + ".relu", {net.add("Conv", name, {x, weights})});
    };
    const ValueId both =
        net.add("Concat", "both", {branch("a"), branch("b")}, {{{"axis", int64_t{1}}}});
    const ValueId pooled = net.add("MaxPool", "pool", {both},
                                   {{{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 0, 1, 1}}}});
    return net.finish({net.add("Conv", "head", {pooled, net.weight("w", {3, 18, 1, 1}, 0, 0.2F)})});
}

// The head's range is halved, so that it clips.
TEST(Quantize, LevelsPassThroughPoolsAndConcatenations) {
    const Graph graph = pooled_branches();
    const Tensors inputs = seeded_inputs(graph);
    for (const Quantization mode : {Quantization::Signed, Quantization::Shifted}) {
        Ranges ranges = calibrate(graph, {.quant = mode}, std::span(&inputs, 1));
        ranges.at("pool").high /= 2;
        Model kept(graph, {.quant = mode}, ranges);
        Model apart(graph, {.quant = mode, .fusion = false}, ranges);
        kept.feed(inputs);
        apart.feed(inputs);
        EXPECT_EQ(std::ranges::count(step_types(kept.session()), "Quantize"), 1);
        EXPECT_EQ(outputs_of(kept.session())[0].tensor.to_doubles(),
                  outputs_of(apart.session())[0].tensor.to_doubles());
        EXPECT_THAT(audit_layers(kept.session()).back().clipped,
                    AllOf(testing::Gt(0), audit_layers(apart.session()).back().clipped));
    }
}

TEST(Quantize, NamedNodesStayInFloat) {
    const Graph graph = three_layers(false);
    const auto layers = [&](std::vector<std::string> kept) {
        std::vector<std::string> types = step_types(
            quantized(graph, {.quant = Quantization::Shifted, .keep_f32 = std::move(kept)},
                      seeded_inputs(graph)));
        std::erase_if(types, [](const std::string& type) { return !type.ends_with("Conv"); });
        return types;
    };
    EXPECT_THAT(layers({"block.*"}), ElementsAre("Conv", "Conv", "QConv"));
    EXPECT_THAT(layers({"relu", "#3"}), ElementsAre("Conv", "QConv", "Conv"));
    EXPECT_THAT(layers({"*o*.b"}), ElementsAre("QConv", "Conv", "QConv"));
    EXPECT_THAT(rejection([&] { layers({"haed"}); }), HasSubstr("did you mean 'head'"));
}

TEST(Quantize, TheAuditFindsClippingAndSaturation) {
    const Layer layer{random_floats({4, 64}, 0, 1, 0), random_floats({64, 64}, 0, 1, 0)};
    std::fill_n(layer.input.data<float>(), 16, 3.0F);
    const Ranges ranges{{"x", {0, 1}}};
    for (const int bits : {0, 8}) {
        Model model(graph_of(layer), {.quant = Quantization::Shifted, .weight_bits = bits}, ranges);
        model.feed({{"x", layer.input}});
        const LayerAudit audit = audit_layers(model.session()).at(0);
        EXPECT_EQ(audit.values, 256);
        EXPECT_EQ(audit.clipped, 16);
        const bool exact =
            std::abs(*outputs_of(model.session())[0].tensor.data<float>() - 64) < 0.5;
        EXPECT_EQ(audit.saturated, exact ? 0 : 1);
        EXPECT_TRUE(exact || bits == 8);
    }
}

// Column 0 has tiny weights and a huge bias, and column 1 has no weights at all.
TEST(Quantize, ABiasThatWouldOverflowCoarsensTheWeightsAndIsNamed) {
    const Layer layer{random_floats({4, 2}, 1, 0, 1),
                      Tensor::floats({2, 2}, std::array{1e-6F, 0.0F, -1e-6F, 0.0F}),
                      Tensor::floats({2}, std::array{1000.0F, 1e-4F})};
    Session session =
        quantized(graph_of(layer), {.quant = Quantization::Shifted}, {{"x", layer.input}});
    EXPECT_THAT(session.warnings(),
                ElementsAre(AllOf(HasSubstr("'layer'"), HasSubstr("overflow"))));
    const Tensor result = outputs_of(session)[0].tensor;
    EXPECT_FLOAT_EQ(result.data<float>()[0], 1000);
    EXPECT_FLOAT_EQ(result.data<float>()[1], 1e-4F);
}

TEST(Quantize, ALayerThatSeesInfinityStaysInFloat) {
    const Layer layer{Tensor::floats({1, 2}, std::array{1.0F, INFINITY}),
                      random_floats({2, 2}, 0, 0, 1), random_floats({2}, 1, 0, 1)};
    const Session session =
        quantized(graph_of(layer), {.quant = Quantization::Signed}, {{"x", layer.input}});
    EXPECT_THAT(step_types(session), ElementsAre("Gemm"));
    EXPECT_THAT(session.warnings(), testing::Contains(HasSubstr("not finite")));
}

TEST(Quantize, LayersShareOneQuantizeAndOtherReadersStillGetFloats) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {6, 16});
    const ValueId weights = net.weight("w", {16, 16}, 0, 0.25F);
    const ValueId a = net.add("Relu", "relu", {net.add("MatMul", "a", {x, weights})});
    const ValueId b = net.add("Add", "skip", {net.add("MatMul", "b", {x, weights}), x});
    const Graph graph = net.finish({a, b});
    const Tensors inputs = seeded_inputs(graph);
    Session session = quantized(graph, {.quant = Quantization::Shifted}, inputs);
    EXPECT_THAT(step_types(session), ElementsAre("Quantize", "QMatMul", "QMatMul"));
    for (const size_t i : {0, 1}) {
        const double error = relative_error(outputs_of(session)[i].tensor,
                                            outputs_of(graph, {}, inputs)[i].tensor.to_doubles());
        EXPECT_THAT(error, AllOf(testing::Gt(0), testing::Lt(0.03)));
    }
}

TEST(Quantize, TheProjectsOwnProductNeverSaturates) {
    EXPECT_FALSE(integer_product_saturates(BackendKind::OpenBlas, DType::U8));
    EXPECT_FALSE(integer_product_saturates(BackendKind::OpenBlas, DType::I8));
}

}  // namespace
}  // namespace opscope::engine

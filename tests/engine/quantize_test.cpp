#include "engine/backends/backend.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

struct Layer {
    Tensor input;
    Tensor weights;
    Tensor bias;
};

Graph graph_of(const Layer& layer) {
    Builder net;
    const ValueId x = fixed_input(net, "x", layer.input.shape());
    return net.finish(
        {net.add("Gemm", "layer", {x, net.constant(layer.weights), net.constant(layer.bias)})});
}

Session quantized(const Graph& graph, const Options& options, const Tensors& inputs) {
    return {graph, options, inputs, calibrate(graph, options, {inputs})};
}

// The documented scheme in 64-bit integers, with the shift taken off each activation directly.
std::vector<double> integer_reference(const Layer& layer, Quantization mode, int bits) {
    const auto [least, most] = std::ranges::minmax(layer.input.to_doubles());
    const double low = std::min(least, 0.0);
    const double high = std::max(most, 0.0);
    const bool shifted = mode == Quantization::Shifted;
    const auto scale =
        static_cast<float>(shifted ? 255.5 / (high - low) : 127.5 / std::max(-low, high));
    const int64_t shift = shifted ? std::min(255LL, std::llrint(-low * scale)) : 0;
    const int64_t depth = layer.weights.shape()[0];
    return tabulate({layer.input.shape()[0], layer.weights.shape()[1]}, [&](const Shape& at) {
        double extent = 0;
        for (int64_t k = 0; k < depth; ++k) {
            extent = std::max(extent, std::abs(element(layer.weights, {k, at[1]})));
        }
        const auto weight_scale = static_cast<float>((bits == 7 ? 63 : 127) / extent);
        const double both = double{scale} * weight_scale;
        int64_t sum = std::llrint(element(layer.bias, at) * both);
        for (int64_t k = 0; k < depth; ++k) {
            const int64_t level =
                std::llrint(static_cast<float>(element(layer.input, {at[0], k})) * scale) + shift;
            sum +=
                (std::clamp<int64_t>(level, shifted ? 0 : -128, shifted ? 255 : 127) - shift) *
                std::llrint(static_cast<float>(element(layer.weights, {k, at[1]})) * weight_scale);
        }
        return static_cast<float>(sum) * static_cast<float>(1 / both);
    });
}

TEST(Quantize, EqualsAnExactIntegerReference) {
    for (int seed = 0; seed < 40; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Shape sizes{dice.between(1, 20), dice.between(1, 130), dice.between(1, 70)};
        const auto centre =
            static_cast<float>(dice.between(-2, 2) * 3);  // some ranges are one-sided
        const Layer layer{
            random_floats({sizes[0], sizes[1]}, seed, centre, 1),
            random_floats({sizes[1], sizes[2]}, seed + 100, dice.chance(0.3) ? 5 : 0, 1),
            random_floats({sizes[2]}, seed + 200, 0, 3)};
        for (Options options : every_build()) {
            options.quant = dice.chance(0.5) ? Quantization::Signed : Quantization::Shifted;
            options.weight_bits = dice.chance(0.3) ? 7 : 0;
            Session session = quantized(graph_of(layer), options, {{"x", layer.input}});
            ASSERT_THAT(step_types(session), ElementsAre("Quantize", "QGemm"));
            ASSERT_EQ(relative_error(
                          outputs_of(session)[0].tensor,
                          integer_reference(layer, options.quant, session.options().weight_bits)),
                      0);
        }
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

TEST(Quantize, CalibrationSpansAllBatches) {
    const Graph graph = graph_of({random_floats({1, 2}, 0, 0, 1), random_floats({2, 2}, 0, 0, 1),
                                  random_floats({2}, 0, 0, 1)});
    const Tensors first{{"x", Tensor::floats({1, 2}, std::array{-3.0F, 1.0F})}};
    const Tensors second{{"x", Tensor::floats({1, 2}, std::array{-1.0F, 7.0F})}};
    const Range range = calibrate(graph, {}, {first, second}).at("x");
    EXPECT_EQ(range.low, -3);
    EXPECT_EQ(range.high, 7);
}

TEST(Quantize, TheProjectsOwnProductNeverSaturates) {
    EXPECT_FALSE(integer_product_saturates(BackendKind::OpenBlas, DType::U8));
    EXPECT_FALSE(integer_product_saturates(BackendKind::OpenBlas, DType::I8));
}

}  // namespace
}  // namespace opscope::engine

// A decoder of Llama's kind, in the form that onnxruntime-genai's builder gives one.
#include <cmath>

#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

constexpr int64_t kDecoderHead = 64;
constexpr int64_t kDecoderPositions = 8192;

ValueId projection(Builder& net, const std::string& name, ValueId x, int64_t in, int64_t out,
                   float gain = 1) {
    const float deviation = gain / std::sqrt(static_cast<float>(in));
    return net.add("MatMul", name, {x, net.weight(name + ".weight", {in, out}, 0, deviation)});
}

ValueId root_mean_square(Builder& net, const std::string& name, ValueId x, int64_t width) {
    return net.add("RMSNormalization", name, {x, net.weight(name + ".weight", {width}, 1, 0.1F)});
}

// The cosines and the sines by which each position turns each pair.
std::array<ValueId, 2> rotary_tables(Builder& net) {
    constexpr int64_t kPairs = kDecoderHead / 2;
    const Tensor cosines({DType::F32, {kDecoderPositions, kPairs}});
    const Tensor sines(cosines.type());
    for (int64_t pair = 0; pair < kPairs; ++pair) {
        const double rate = std::pow(10000.0, -static_cast<double>(pair) / kPairs);
        for (int64_t position = 0; position < kDecoderPositions; ++position) {
            const double angle = static_cast<double>(position) * rate;
            cosines.data<float>()[position * kPairs + pair] = static_cast<float>(std::cos(angle));
            sines.data<float>()[position * kPairs + pair] = static_cast<float>(std::sin(angle));
        }
    }
    return {net.constant(cosines), net.constant(sines)};
}

}  // namespace

Graph decoder(Builder& net, int layers, int64_t width, int64_t vocabulary) {
    const int64_t heads = width / kDecoderHead;
    const int64_t groups = std::max<int64_t>(heads / 4, 1);
    const ValueId ids = net.input("input_ids", DType::I64, {{{}, "batch"}, {{}, "sequence", 1}});
    const ValueId mask =
        net.input("attention_mask", DType::I64, {{{}, "batch"}, {{}, "total_sequence", 128}});
    Formula f(net, "mask");
    const ValueId last = f.cast(f("Sub", {f.sum(mask, 1, false), net.integer(1)}), DType::I32);
    const ValueId total = f.cast(f.pick(f("Shape", {mask}), 0, 1), DType::I32);
    const auto [cosines, sines] = rotary_tables(net);

    ValueId x = net.add("Gather", "embedding",
                        {net.weight("embedding.weight", {vocabulary, width}, 0, 1), ids});
    ValueIds outputs{kAbsent};
    for (int layer = 0; layer < layers; ++layer) {
        const std::string name = fmt::format("layers.{}/", layer);
        const auto past = [&](std::string_view part) {
            return net.input(fmt::format("past_key_values.{}.{}", layer, part), DType::F32,
                             {{{}, "batch"}, {groups}, {{}, "past_sequence", 127}, {kDecoderHead}});
        };
        ValueId y = root_mean_square(net, name + "attention_norm", x, width);
        y = projection(net, name + "qkv", y, width, (heads + 2 * groups) * kDecoderHead);
        const ValueIds attended = net.add_all(
            "com.microsoft.GroupQueryAttention", name + "attention",
            {y, kAbsent, kAbsent, past("key"), past("value"), last, total, cosines, sines},
            {name + "attention", fmt::format("present.{}.key", layer),
             fmt::format("present.{}.value", layer)},
            {{{"num_heads", heads}, {"kv_num_heads", groups}, {"do_rotary", int64_t{1}}}});
        outputs.insert(outputs.end(), attended.begin() + 1, attended.end());
        y = projection(net, name + "output", attended[0], width, width);
        x = net.add("Add", name + "output.residual", {y, x});

        y = root_mean_square(net, name + "mlp_norm", x, width);
        const ValueId gate = projection(net, name + "gate", y, width, 3 * width);
        const ValueId sigmoid = net.add("Sigmoid", name + "gate.sigmoid", {gate});
        const ValueId opened = net.add("Mul", name + "gate.swish", {gate, sigmoid});
        y = net.add("Mul", name + "gated",
                    {opened, projection(net, name + "up", y, width, 3 * width)});
        y = projection(net, name + "down", y, 3 * width, width, 0.5F);
        x = net.add("Add", name + "down.residual", {y, x});
    }
    // Logits that are spread about as widely as a trained model's.
    outputs[0] =
        projection(net, "logits", root_mean_square(net, "norm", x, width), width, vocabulary, 3);
    Graph graph = net.finish(outputs);
    graph.opset = 23;
    return graph;
}

}  // namespace opscope::engine

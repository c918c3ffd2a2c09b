#include <cmath>

#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

constexpr int64_t kHeadWidth = 64;
constexpr float kDeviation = 0.02F;

ValueId linear(Builder& net, const std::string& name, ValueId x, int64_t in, int64_t out) {
    x = net.add("MatMul", name, {x, net.weight(name + ".weight", {in, out}, 0, kDeviation)});
    return net.add("Add", name + ".add", {x, net.weight(name + ".bias", {out}, 0, kDeviation)});
}

ValueId layer_norm(Builder& net, const std::string& name, ValueId x, int64_t width) {
    return net.add("LayerNormalization", name,
                   {x, net.weight(name + ".weight", {width}, 1, 0.1F),
                    net.weight(name + ".bias", {width}, 0, 0.1F)},
                   {{{"epsilon", 1e-12F}}});
}

ValueId attention(Builder& net, const std::string& name, ValueId x, ValueId mask, int64_t width) {
    const auto heads = [&](const std::string& role, const Shape& order) {
        const std::string part = name + "." + role;
        const ValueId split = net.add(
            "Reshape", part + ".reshape",
            {linear(net, part, x, width, width), net.list({0, 0, width / kHeadWidth, kHeadWidth})});
        return net.add("Transpose", part + ".transpose", {split}, {{{"perm", order}}});
    };
    const ValueId query = heads("query", {0, 2, 1, 3});
    const ValueId key = heads("key", {0, 2, 3, 1});
    const ValueId value = heads("value", {0, 2, 1, 3});
    ValueId y = net.add("MatMul", name + ".scores", {query, key});
    y = net.add("Mul", name + ".scale",
                {y, net.constant(Tensor::scalar(1 / std::sqrt(float{kHeadWidth})))});
    y = net.add("Softmax", name + ".softmax", {net.add("Add", name + ".mask", {y, mask})});
    y = net.add("MatMul", name + ".context", {y, value});
    y = net.add("Transpose", name + ".transpose", {y}, {{{"perm", Shape{0, 2, 1, 3}}}});
    y = net.add("Reshape", name + ".reshape", {y, net.list({0, 0, width})});
    return linear(net, name + ".output", y, width, width);
}

// 0 where a token may be seen and -10000 elsewhere, as (batch, 1, tokens, tokens).
ValueId additive_mask(Builder& net, ValueId given, ValueId tokens) {
    ValueId mask = net.add("Unsqueeze", "mask.unsqueeze", {given, net.list({1, 2})});
    mask = net.add("Cast", "mask.cast", {mask}, {{{"to", static_cast<int64_t>(DType::F32)}}});
    mask = net.add("Sub", "mask.invert", {net.constant(Tensor::scalar(1)), mask});
    mask = net.add("Mul", "mask.scale", {mask, net.constant(Tensor::scalar(-10000))});
    const ValueId square =
        net.add("Concat", "mask.shape", {tokens, tokens}, {{{"axis", int64_t{0}}}});
    return net.add("Expand", "mask.expand", {mask, square});
}

}  // namespace

Graph bert(Builder& net, int layers, int64_t width) {
    const std::vector<Dimension> shape{{{}, "batch"}, {{}, "sequence", 128}};
    const ValueId ids = net.input("input_ids", DType::I64, shape);
    const ValueId given_mask = net.input("attention_mask", DType::I64, shape);
    const ValueId types = net.input("token_type_ids", DType::I64, shape);
    const ValueId tokens = net.add("Shape", "tokens", {ids}, {{{"start", int64_t{1}}}});

    const auto table = [&](const std::string& name, int64_t rows) {
        return net.weight(name + ".weight", {rows, width}, 0, kDeviation);
    };
    const ValueId words =
        net.add("Gather", "embeddings.word", {table("embeddings.word", 30522), ids});
    const ValueId kinds =
        net.add("Gather", "embeddings.type", {table("embeddings.type", 2), types});
    const ValueId places = net.add("Slice", "embeddings.position",
                                   {table("embeddings.position", 512), net.list({0}), tokens});
    ValueId x = net.add("Add", "embeddings.add_type", {words, kinds});
    x = net.add("Add", "embeddings.add_position", {x, places});
    x = layer_norm(net, "embeddings.norm", x, width);
    const ValueId mask = additive_mask(net, given_mask, tokens);

    for (int layer = 0; layer < layers; ++layer) {
        const std::string name = fmt::format("layer{}.", layer);
        ValueId y = attention(net, name + "attention", x, mask, width);
        y = net.add("Add", name + "attention.residual", {y, x});
        x = layer_norm(net, name + "attention.norm", y, width);
        y = linear(net, name + "intermediate", x, width, 4 * width);
        y = net.add("Gelu", name + "intermediate.gelu", {y});
        y = linear(net, name + "output", y, 4 * width, width);
        y = net.add("Add", name + "output.residual", {y, x});
        x = layer_norm(net, name + "output.norm", y, width);
    }

    const int64_t zero = 0;
    const ValueId first = net.add("Gather", "pooler.first",
                                  {x, net.constant(Tensor::integers({}, std::span(&zero, 1)))},
                                  {{{"axis", int64_t{1}}}});
    const ValueId pooled =
        net.add("Tanh", "pooler_output", {linear(net, "pooler", first, width, width)});
    return net.finish({net.add("Identity", "last_hidden_state", {x}), pooled});
}

}  // namespace opscope::engine

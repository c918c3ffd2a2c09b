#include "engine/ops/layers/attention.h"

#include <cmath>

#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// Each query's position among the keys.
Symbol query_positions(const Expansion& node, int64_t queries) {
    const Symbol own = node.list(counting(0, queries)).unsqueeze(1);
    if (node.has(4)) {
        return own + node.integer(node.in(4).size(2));
    }
    return node.has(6) ? own + (node.in(6).along(0, 4) - node.integer(queries)) : own;
}

// What is added to the scores, or nothing.
Symbol score_bias(const Expansion& node, const Symbol& scores) {
    const Attributes& given = node.attributes();
    const Symbol zero = scores.scalar(0);
    const Symbol never = scores.scalar(-INFINITY);
    const int64_t keys = scores.size(3);
    Symbol bias;
    if (node.has(3)) {
        const Symbol& mask = node.in(3);
        bias = mask.dtype() == DType::Bool ? where(mask, zero, never) : mask.cast(zero.dtype());
        if (bias.size(-1) != 1) {
            bias =
                make("Pad", {bias, node.list({0, keys - bias.size(-1)}), never, node.list({-1})});
        }
    }
    const auto allow = [&](std::string_view comparison, const Symbol& bound) {
        bias = where(make(comparison, {node.list(counting(0, keys)), bound}), zero, never) + bias;
    };
    const int64_t before = given.integer("left_window_size", -1);
    const int64_t after = given.flag("is_causal") ? 0 : given.integer("right_window_size", -1);
    const auto reach = [&](int64_t size) {
        return node.integer(std::min(size, keys + scores.size(2)));
    };
    if (before >= 0) {
        allow("GreaterOrEqual", query_positions(node, scores.size(2)) - reach(before));
    }
    if (after >= 0) {
        allow("LessOrEqual", query_positions(node, scores.size(2)) + reach(after));
    }
    if (node.has(6)) {
        allow("Less", node.in(6).along(0, 4));
    }
    return bias;
}

// Which queries may see no key at all, or nothing if there can be none. Their results are zeros.
Symbol blind_queries(const Symbol& bias) {
    if (!bias) {
        return {};
    }
    const Symbol blind = make("Equal", {bias.reduce("ReduceMax", {-1}), bias.scalar(-INFINITY)});
    return blind.is_constant() && blind.integers() == Shape(blind.count()) ? Symbol() : blind;
}

Symbols expand_attention(const Expansion& node) {
    const Attributes& given = node.attributes();
    const auto with_heads = [&](size_t input, std::string_view count) {
        const Symbol& x = node.in(input);
        const Symbol heads = x.rank() == 3 ? split_heads(x, given.get<int64_t>(count)) : x;
        heads.expect_rank(4);
        return input > 0 && node.has(input + 3) ? concat({node.in(input + 3), heads}, 2) : heads;
    };
    const Symbol queries = with_heads(0, "q_num_heads");
    const Symbol keys = with_heads(1, "kv_num_heads");
    const Symbol values = with_heads(2, "kv_num_heads");
    // Each side takes the root of the scale, so that 16-bit products do not overflow.
    const double root =
        std::sqrt(given.has("scale") ? given.get<float>("scale") : 1 / std::sqrt(queries.size(3)));
    const bool narrow = is_narrow_float(queries.dtype());

    Symbols stages{grouped_product(queries * (narrow ? root : root * root),
                                   (keys * (narrow ? root : 1)).transpose({0, 1, 3, 2}))};
    const double cap = given.get("softcap", 0.0F);
    stages.push_back(cap > 0 ? (stages[0] / cap).map("Tanh") * cap : stages[0]);
    const Symbol bias = score_bias(node, stages[1]);
    stages.push_back(stages[1] + bias);
    const Symbol blind = blind_queries(bias);
    const auto unless_blind = [&](const Symbol& x) {
        return blind ? where(blind, x.scalar(0), x) : x;
    };
    // The rows of blind queries are kept finite, since a NaN would spoil the gradients.
    const Symbol chances = (blind ? stages[1] + unless_blind(bias) : stages[2])
                               .cast(node.dtype("softmax_precision", queries.dtype()))
                               .map("Softmax")
                               .cast(queries.dtype());
    stages.push_back(unless_blind(chances));
    const Symbol mixed =
        unless_blind(grouped_product(chances.cast(values.dtype()), values).cast(queries.dtype()));
    const int64_t shown = given.integer("qk_matmul_output_mode", 0);
    require(shown >= 0 && shown < 4, "qk_matmul_output_mode={} is not valid", shown);
    return {node.in(0).rank() == 3 ? join_heads(mixed) : mixed, keys, values, stages[shown]};
}

Symbols expand_flexible_attention(const Expansion& node) {
    const Attributes& given = node.attributes();
    const DType dtype = node.in(0).dtype();
    const DType precision = node.dtype("softmax_precision", widened(dtype));
    const auto operand = [&](size_t i) {
        node.in(i).expect_rank(4);
        return node.in(i).cast(widened(dtype));
    };
    const auto modified = [&](std::string_view name, const Symbol& x) {
        if (!given.has(name)) {
            return x;
        }
        const Symbols results = node.emitter().call(*given.get<BodyPointer>(name), {x});
        require(results.size() == 1 && results[0].type() == x.type(), "its {} must give {}", name,
                x.type().text());
        return results[0];
    };
    const double scale = given.has("scale")
                             ? given.get<float>("scale")
                             : 1 / std::sqrt(static_cast<double>(node.in(0).size(-1)));
    const Symbol scores = grouped_product(operand(0), operand(1).transpose({0, 1, 3, 2})) * scale;
    const Symbol chances =
        modified("prob_mod", modified("score_mod", scores.cast(precision)).map("Softmax"));
    return {grouped_product(chances.cast(widened(dtype)), operand(2)).cast(dtype)};
}

Symbols expand_rotary(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Symbol heads =
        x.rank() == 3 ? split_heads(x, node.attributes().get<int64_t>("num_heads")) : x;
    heads.expect_rank(4);
    const int64_t turned = node.attributes().integer("rotary_embedding_dim", 0);
    const auto angles = [&](const Symbol& cache) {
        return (node.has(3) ? cache.gather(0, node.in(3)) : cache)
            .slice(-1, 0, (turned == 0 ? heads.size(3) : turned) / 2)
            .unsqueeze(1);
    };
    const Symbol result = rotated(heads, angles(node.in(1)), angles(node.in(2)),
                                  node.attributes().flag("interleaved"));
    return {x.rank() == 3 ? join_heads(result) : result};
}

constexpr auto kAttentionOperators = std::to_array<Operator>({
    composite("Attention", 3, 7,
              "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
              "right_window_size scale softcap softmax_precision",
              expand_attention),
    composite("ai.onnx.preview.FlexAttention", 3, 3, "prob_mod scale score_mod softmax_precision",
              expand_flexible_attention),
    composite("RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", expand_rotary,
              Takes::WideTypes),
});

}  // namespace

Symbol split_heads(const Symbol& x, int64_t heads) {
    x.expect_rank(3);
    require(heads > 0 && x.size(2) % heads == 0, "a width of {} does not make {} heads", x.size(2),
            heads);
    return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose({0, 2, 1, 3});
}

Symbol join_heads(const Symbol& x) {
    return x.transpose({0, 2, 1, 3}).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Symbol grouped_product(const Symbol& per_query_head, const Symbol& per_group) {
    const Shape& shape = per_query_head.shape();
    const int64_t groups = per_group.size(1);
    require(groups > 0 && shape[1] % groups == 0, "{} query heads do not make {} groups", shape[1],
            groups);
    return matmul(
               per_query_head.reshape({shape[0], groups, shape[1] / groups * shape[2], shape[3]}),
               per_group)
        .reshape({shape[0], shape[1], shape[2], per_group.size(3)});
}

Symbol causal_mask(const Symbol& any, int64_t queries, int64_t keys, int64_t offset) {
    return make("LessOrEqual", {any.list(counting(0, keys)),
                                any.list(counting(offset, offset + queries)).unsqueeze(1)});
}

Symbol rotated(const Symbol& x, const Symbol& cosines, const Symbol& sines, bool interleaved) {
    const int64_t half = cosines.size(-1);
    const Symbol turning = 2 * half == x.size(3) ? x : x.slice(3, 0, 2 * half);
    const Symbol a = interleaved ? turning.slice(3, 0, 2 * half, 2) : turning.slice(3, 0, half);
    const Symbol b =
        interleaved ? turning.slice(3, 1, 2 * half, 2) : turning.slice(3, half, 2 * half);
    const auto twice = [](const Symbol& angles) { return concat({angles, angles}, -1); };
    // The second is how exporters spell it, so one fusion serves both.
    const Symbol front =
        interleaved
            ? stack({a * cosines - b * sines, a * sines + b * cosines}, 4).reshape(turning.shape())
            : turning * twice(cosines) + concat({b.map("Neg"), a}, 3) * twice(sines);
    return 2 * half == x.size(3) ? front : concat({front, x.slice(3, 2 * half, INT64_MAX)}, 3);
}

std::span<const Operator> attention_operators() {
    return kAttentionOperators;
}

}  // namespace opscope::engine

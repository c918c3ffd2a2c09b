// The com.microsoft operators that ONNX Runtime's transformer optimiser writes.
#include <cmath>

#include "engine/ops/families.h"
#include "engine/ops/layers/attention.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

// A mask comes as each sample's length, as its end and then its start, or as ones and zeros.
Symbol attended_keys(const Symbol& mask, int64_t batch, int64_t keys) {
    if (mask.rank() > 1) {
        require(mask.rank() <= 3, "a mask of {} is not supported", mask.type().text());
        return mask.reshape({mask.size(0), 1, -1, keys}).cast(DType::Bool);
    }
    require(mask.count() == batch || mask.count() == 2 * batch, "a mask of {} is not supported",
            mask.type().text());
    const Symbol positions = mask.list(counting(0, keys)).cast(mask.dtype());
    const Symbol before_end = make("Less", {positions, mask.slice(0, 0, batch).along(0, 4)});
    return mask.count() == batch
               ? before_end
               : make("And",
                      {before_end, make("GreaterOrEqual",
                                        {positions, mask.slice(0, batch, 2 * batch).along(0, 4)})});
}

// Queries, keys and values are (batch, heads, length, width).
Symbol attend(const Expansion& node, const Symbols& heads, const Symbol& mask, const Symbol& bias) {
    const Attributes& given = node.attributes();
    require(!given.flag("do_rotary") && !given.flag("past_present_share_buffer"),
            "do_rotary and past_present_share_buffer are not supported");
    const Symbol& queries = heads[0];
    const float chosen = given.get("scale", 0.0F);
    const double scale = chosen != 0 ? chosen : 1 / std::sqrt(static_cast<double>(queries.size(3)));
    Symbol scores = matmul(queries * scale, heads[1].transpose({0, 1, 3, 2})) + bias;
    const int64_t keys = scores.size(3);
    if (mask) {
        scores = scores + where(attended_keys(mask, scores.size(0), keys), scores.scalar(0),
                                scores.scalar(given.get("mask_filter_value", -10000.0F)));
    }
    if (given.flag("unidirectional")) {
        scores = scores + where(causal_mask(scores, scores.size(2), keys, keys - scores.size(2)),
                                scores.scalar(0), scores.scalar(-INFINITY));
    }
    return join_heads(matmul(scores.map("Softmax"), heads[2]));
}

// `past` holds the keys and then the values.
Symbols attend_packed(const Expansion& node, const Symbol& packed, const Symbol& mask,
                      const Symbol& past, const Symbol& bias) {
    const Shape sizes = node.attributes().get("qkv_hidden_sizes", Shape(3, packed.size(-1) / 3));
    Symbols heads = make_all("Split", {packed}, {{"axis", -1}, {"split", sizes}}, 3);
    for (int i = 0; i < 3; ++i) {
        heads[i] = split_heads(heads[i], node.attributes().get<int64_t>("num_heads"));
        heads[i] = i > 0 && past ? concat({past.pick(0, i - 1), heads[i]}, 2) : heads[i];
    }
    return {attend(node, heads, mask, bias),
            node.wants(1) ? stack({heads[1], heads[2]}, 0) : Symbol()};
}

Symbols expand_attention(const Expansion& node) {
    return attend_packed(node, matmul(node.in(0), node.in(1)) + node.optional(2), node.optional(3),
                         node.optional(4), node.optional(5));
}

Symbols expand_quantized_attention(const Expansion& node) {
    const Symbol packed = integer_matmul({node.in(0), node.in(3), node.optional(6)},
                                         {node.in(1), node.in(4), node.optional(7)}, {});
    return attend_packed(node, packed + node.in(2), node.optional(5), node.optional(8), {});
}

Symbols expand_multi_head(const Expansion& node) {
    Symbols heads;
    int64_t start = 0;
    for (size_t i = 0; i < 3; ++i) {
        Symbol x = node.in(i);
        if (x.rank() == 3) {
            const int64_t end = start + x.size(2);
            x = split_heads(node.has(3) ? x + node.in(3).slice(0, start, end) : x,
                            node.attributes().get<int64_t>("num_heads"));
            start = end;
        }
        x.expect_rank(4);
        heads.push_back(i > 0 && node.has(5 + i) ? concat({node.in(5 + i), x}, 2) : x);
    }
    return {attend(node, heads, node.optional(4), node.optional(5)), heads[1], heads[2]};
}

// For one item of the batch, whose past has `before` rows. Gives its result, and its keys and
// values in as many rows as the whole batch's have.
Symbols attend_in_groups(const Expansion& node, Symbols heads, int64_t item, int64_t before,
                         int64_t seen, int64_t rows) {
    const Attributes& given = node.attributes();
    const auto own = [&](size_t input) {
        return node.in(input).size(0) == 1 ? node.in(input)
                                           : node.in(input).slice(0, item, item + 1);
    };
    const int64_t count = heads[0].size(2);
    const Symbol positions = node.list(counting(before, before + count));
    for (size_t i = 0; i < 2 && given.flag("do_rotary"); ++i) {
        const Symbol at = node.has(9) && before > 0 ? own(9).reshape({-1}) : positions;
        heads[i] = rotated(heads[i], node.in(7).gather(0, at), node.in(8).gather(0, at),
                           given.flag("rotary_interleaved"));
    }
    for (size_t i = 1; i < 3 && before > 0; ++i) {
        heads[i] = concat({own(i + 2).slice(2, 0, before), heads[i]}, 2);
    }
    const float chosen = given.get("scale", 0.0F);
    const double scale =
        chosen != 0 ? chosen : 1 / std::sqrt(static_cast<double>(heads[0].size(3)));
    Symbol scores = grouped_product(heads[0] * scale, heads[1].transpose({0, 1, 3, 2}));
    if (const double cap = given.get("softcap", 0.0F); cap > 0) {
        scores = (scores / cap).map("Tanh") * cap;
    }
    const int64_t keys = before + count;
    Symbol visible = causal_mask(scores, count, keys, before);
    if (const int64_t window = given.integer("local_window_size", -1);
        window > 0 && window < keys) {
        visible =
            make("And", {visible, causal_mask(scores, count, keys, before - window).map("Not")});
    }
    scores = where(visible, scores + (node.has(10) ? own(10).slice(3, 0, keys) : Symbol()),
                   scores.scalar(-INFINITY));
    require(given.integer("qk_output", 0) == 0, "qk_output is not supported");
    if (node.has(11) || given.integer("smooth_softmax", 0) == 1) {  // -1 is its default
        const Symbol sinks = node.has(11) ? node.in(11).along(1, 4) : scores.scalar(0);
        scores = concat({scores, sinks.expand({1, scores.size(1), count, 1})}, 3);
    }
    // The rows of a first prompt's padding stay zeros.
    const Symbol mixed = grouped_product(scores.map("Softmax").slice(3, 0, keys), heads[2]);
    const auto padded = [&](const Symbol& x, int64_t kept, int64_t length) {
        return kept == length ? x
                              : make("Pad", {x.slice(2, 0, kept), node.list({0, length - kept}),
                                             x.scalar(0), node.list({2})});
    };
    return {join_heads(padded(mixed, seen - before, count)), padded(heads[1], keys, rows),
            padded(heads[2], keys, rows)};
}

// Under --generate, engine/generation gives this operator caches, and it does not come here.
Symbols expand_grouped(const Expansion& node) {
    const int64_t heads = node.attributes().get<int64_t>("num_heads");
    const int64_t groups = node.attributes().get<int64_t>("kv_num_heads");
    require(heads > 0 && heads < 1 << 24 && groups > 0 && groups <= heads,
            "{} query heads do not make {} groups", heads, groups);
    for (size_t i = 12; i < node.inputs().size(); ++i) {
        require(!node.has(i), "its input {} is not supported", i);
    }
    const Symbol all = split_heads(node.in(0), node.has(1) ? heads : heads + 2 * groups);
    const Symbols parts =
        node.has(1)
            ? Symbols{all, split_heads(node.in(1), groups), split_heads(node.in(2), groups)}
            : make_all("Split", {all}, {{"axis", 1}, {"split", Shape{heads, groups, groups}}}, 3);
    const int64_t count = all.size(2);
    const int64_t total = node.in(6).integer();
    const int64_t stored = node.has(3) ? node.in(3).size(2) : 0;
    const Shape lasts = node.in(5).integers();
    require(std::ssize(lasts) == all.size(0) && !lasts.empty(), "it needs a length for each item");
    std::array<Symbols, 3> results;
    for (int64_t item = 0; item < std::ssize(lasts); ++item) {
        const int64_t seen = lasts[item] + 1;
        const int64_t before = total == count ? 0 : seen - count;
        require(
            seen > 0 && seen <= total && before >= 0 && before <= stored && total <= stored + count,
            "a length of {} in {} does not fit {} new tokens and a past of {}", seen, total, count,
            stored);
        const auto own = [&](size_t i) { return parts[i].slice(0, item, item + 1); };
        const Symbols found = attend_in_groups(node, {own(0), own(1), own(2)}, item, before, seen,
                                               std::max(total, stored));
        for (size_t i = 0; i < 3; ++i) {
            results[i].push_back(found[i]);
        }
    }
    return {concat(results[0], 0), concat(results[1], 0), concat(results[2], 0)};
}

AttributeMap epsilon_of(const Expansion& node) {
    return {{"epsilon", node.attributes().get("epsilon", 1e-12F)}};
}

Symbols expand_skip_norm(const Expansion& node) {
    const Symbol sum = node.in(0) + node.optional(4) + node.in(1);
    Symbols results =
        make_all("LayerNormalization", {sum, node.in(2), node.optional(3)}, epsilon_of(node), 3);
    results.push_back(sum);
    return results;
}

Symbols expand_skip_rms_norm(const Expansion& node) {
    const Symbol sum = node.in(0) + node.optional(3) + node.in(1);
    const Symbols results = make_all("RMSNormalization", {sum, node.in(2)}, epsilon_of(node), 2);
    return {results[0], {}, results[1], sum};
}

// The inputs from 2 to 6 are three tables, a gain and a bias. `real(input, values)` makes floats of
// one of them, or of its rows.
Symbols embed(const Expansion& node, const Symbol& given_positions,
              const std::function<Symbol(size_t, const Symbol&)>& real) {
    const Symbol& ids = node.in(0);
    const auto rows = [&](size_t table, const Symbol& at) {
        return real(table, node.in(table).gather(0, at));
    };
    Symbol sum = rows(2, ids) +
                 rows(3, given_positions ? given_positions : node.list(counting(0, ids.size(1))));
    if (node.has(1) && node.has(4)) {
        sum = sum + rows(4, node.in(1));
    }
    const Symbol lengths = node.has(7) ? node.in(7).reduce("ReduceSum", {1}, false)
                                       : ids.scalar(0).expand({ids.size(0)});
    return {make("LayerNormalization", {sum, real(5, node.in(5)), real(6, node.in(6))},
                 epsilon_of(node)),
            lengths, sum};
}

Symbols expand_embedding(const Expansion& node) {
    return embed(node, node.optional(8), [](size_t, const Symbol& values) { return values; });
}

// The five scales follow the mask, and the five zeros follow those.
Symbols expand_quantized_embedding(const Expansion& node) {
    return embed(node, {}, [&](size_t input, const Symbol& levels) {
        return make("DequantizeLinear", {levels, node.in(input + 6), node.optional(input + 11)});
    });
}

// Positions come for each token, or as the first token's alone.
Symbols expand_rotary(const Expansion& node) {
    const Symbol& x = node.in(0);
    Symbol positions = node.in(1);
    if (positions.count() == 1) {
        positions = (positions.reshape({}) + node.list(counting(0, x.size(-2)))).unsqueeze(0);
    }
    AttributeMap attributes = node.some("interleaved num_heads rotary_embedding_dim");
    if (node.attributes().integer("num_heads", 0) == 0) {
        attributes["num_heads"] = x.size(-1) / std::max<int64_t>(2 * node.in(2).size(1), 1);
    }
    return {make("RotaryEmbedding", {x, node.in(2), node.in(3), positions}, attributes)};
}

Symbols expand_fused_matmul(const Expansion& node) {
    const auto operand = [&](size_t i, const std::string& letter) {
        const Symbol x = node.attributes().flag("transBatch" + letter) ? node.in(i).move_axis(0, -2)
                                                                       : node.in(i);
        return node.attributes().flag("trans" + letter) && x.rank() > 1 ? x.move_axis(-1, -2) : x;
    };
    return {matmul(operand(0, "A"), operand(1, "B")) * node.attributes().get("alpha", 1.0F)};
}

Symbols expand_gelu(const Expansion& node) {
    const char* form = node.op().ends_with("FastGelu") ? "tanh" : "none";
    return {(node.in(0) + node.optional(1)).map("Gelu", {{"approximate", form}})};
}

Symbols expand_quick_gelu(const Expansion& node) {
    return {node.in(0).map("Swish", {{"alpha", node.attributes().get("alpha", 1.702F)}})};
}

constexpr Operator row(std::string_view name, int min_inputs, int max_inputs,
                       std::string_view attributes, decltype(Operator::expand) expand) {
    return composite(name, min_inputs, max_inputs, attributes, expand, Takes::WideTypes);
}

constexpr auto kMicrosoftTransformerOperators = std::to_array<Operator>({
    row("com.microsoft.Attention", 2, 7,
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
        "rotary_embedding_dim scale unidirectional",
        expand_attention),
    row("com.microsoft.BiasGelu", 2, 2, "", expand_gelu),
    row("com.microsoft.EmbedLayerNormalization", 7, 9, "epsilon mask_index_type", expand_embedding),
    row("com.microsoft.FastGelu", 1, 2, "", expand_gelu),
    row("com.microsoft.FusedMatMul", 2, 2, "alpha transA transB transBatchA transBatchB",
        expand_fused_matmul),
    row("com.microsoft.Gelu", 1, 1, "", expand_gelu),
    row("com.microsoft.GroupQueryAttention", 7, 16,
        "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved "
        "scale smooth_softmax softcap",
        expand_grouped),
    row("com.microsoft.MultiHeadAttention", 3, 8,
        "mask_filter_value num_heads scale unidirectional", expand_multi_head),
    row("com.microsoft.QAttention", 5, 9,
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
        expand_quantized_attention),
    row("com.microsoft.QEmbedLayerNormalization", 18, 18, "epsilon mask_index_type",
        expand_quantized_embedding),
    row("com.microsoft.QuickGelu", 1, 1, "alpha", expand_quick_gelu),
    row("com.microsoft.RotaryEmbedding", 4, 4, "interleaved num_heads rotary_embedding_dim",
        expand_rotary),
    row("com.microsoft.SkipLayerNormalization", 3, 5, "epsilon", expand_skip_norm),
    row("com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, "epsilon", expand_skip_rms_norm),
});

}  // namespace

std::span<const Operator> microsoft_transformer_operators() {
    return kMicrosoftTransformerOperators;
}

}  // namespace opscope::engine

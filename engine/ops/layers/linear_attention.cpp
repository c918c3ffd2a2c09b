// Layers that carry a state of a fixed size along a sequence, in place of a growing cache.
#include <algorithm>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// The kernel takes f32 tensors, each with a batch, the steps and the heads of the state first:
//   queries (..., readers, depth)   keys (..., depth)   values (..., width)
//   fading (..., depth), as factors   rates (...)
// The state before the first step is (batch, heads, depth, width).
enum ScanInput : uint8_t { kScanQueries, kScanKeys, kScanValues, kScanState, kFading, kRates };

struct StateScan {
    int64_t steps = 0;
    int64_t heads = 0;
    int64_t readers = 0;
    int64_t depth = 0;
    int64_t width = 0;

    void add_row(float* to, float factor, const float* row) const {
        std::transform(to, to + width, row, to,
                       [=](float own, float x) { return own + factor * x; });
    }

    // `at` counts the heads of all steps of all samples.
    void step(const Buffers& io, int64_t at, float* state, float* change) const {
        const float* key = io.in<float>(kScanKeys) + at * depth;
        std::copy_n(io.in<float>(kScanValues) + at * width, width, change);
        for (int64_t i = 0; i < depth; ++i) {
            float* row = state + i * width;
            if (io.in(kFading) != nullptr) {
                const float factor = io.in<float>(kFading)[at * depth + i];
                std::transform(row, row + width, row, [=](float x) { return x * factor; });
            }
            if (io.in(kRates) != nullptr) {
                add_row(change, -key[i], row);
            }
        }
        const float rate = io.in(kRates) == nullptr ? 1 : io.in<float>(kRates)[at];
        float* out = io.out<float>() + at * readers * width;
        std::fill_n(out, readers * width, 0.0F);
        for (int64_t i = 0; i < depth; ++i) {
            add_row(state + i * width, key[i] * rate, change);
            for (int64_t reader = 0; reader < readers; ++reader) {
                add_row(out + reader * width,
                        io.in<float>(kScanQueries)[(at * readers + reader) * depth + i],
                        state + i * width);
            }
        }
    }

    // `head` counts those of all samples.
    void scan(const Buffers& io, int64_t head, float* change) const {
        const int64_t size = depth * width;
        float* state = io.out<float>(1) + head * size;
        std::copy_n(io.in<float>(kScanState) + head * size, size, state);
        for (int64_t i = 0; i < steps; ++i) {
            const int64_t at = (head / heads * steps + i) * heads + head % heads;
            step(io, at, state, change);
            if (io.out(2) != nullptr) {
                std::copy_n(state, size, io.out<float>(2) + at * size);
            }
        }
    }
};

Types infer_state_scan(const Context& context) {
    context.expect_dtype(DType::F32);
    const Shape& q = context.in(kScanQueries).shape;
    const int64_t width = context.in(kScanValues).shape.back();
    return {{DType::F32, {q[0], q[1], q[2], q[3], width}},
            context.in(kScanState),
            {DType::F32, {q[0], q[1], q[2], q[4], width}}};
}

Kernel prepare_state_scan(const Context& context) {
    const Shape& q = context.in(kScanQueries).shape;
    const StateScan problem{q[1], q[2], q[3], q[4], context.out().shape.back()};
    const size_t slot = aligned_size(problem.width * sizeof(float));
    return {.implementation = "loop:linear_attention",
            .run =
                [=, heads = q[0] * q[2]](const Buffers& io) {
                    parallel_for(
                        heads, problem.steps * problem.depth * problem.width, [&](Share share) {
                            auto* change = reinterpret_cast<float*>(io.scratch + share.slot * slot);
                            for (int64_t head = share.begin; head < share.end; ++head) {
                                problem.scan(io, head, change);
                            }
                        });
                },
            .scratch_bytes = slot * thread_count()};
}

Cost state_scan_cost(const Context& context) {
    const Shape& q = context.in(kScanQueries).shape;
    const int64_t each =
        2 + 2 * q[3] + (context.has(kFading) ? 1 : 0) + (context.has(kRates) ? 2 : 0);
    return {static_cast<double>(context.in(kScanValues).count()) * q[4] * each,
            touched_bytes(context)};
}

Symbols expand_linear_attention(const Expansion& node) {
    const Attributes& given = node.attributes();
    const int rule = given.choice("update_rule", "gated_delta gated delta linear");
    require(node.has(4) == (rule < 2) && node.has(5) == (rule % 2 == 0),
            "its decay and beta do not fit its update_rule");
    const int64_t query_heads = given.get<int64_t>("q_num_heads");
    const int64_t key_heads = given.get<int64_t>("kv_num_heads");
    const int64_t value_heads = given.integer("v_num_heads", 0);
    const int64_t heads = value_heads == 0 ? key_heads : value_heads;
    require(key_heads > 0 && query_heads > 0 && heads > 0 && heads % key_heads == 0 &&
                (value_heads == 0 ? query_heads % key_heads == 0 : query_heads == key_heads),
            "its numbers of heads do not go together");
    const Symbol& queries = node.in(0);
    queries.expect_rank(3);
    const int64_t batch = queries.size(0);
    const int64_t steps = queries.size(1);
    const int64_t depth = node.in(1).size(-1) / key_heads;
    const int64_t width = node.in(2).size(-1) / heads;
    require(depth > 0 && width > 0, "has more heads than its keys or values have features");
    const int64_t readers = query_heads / key_heads;
    const auto split = [&](size_t input, int64_t count, const Shape& rest) {
        Shape shape{batch, steps, count};
        shape.insert(shape.end(), rest.begin(), rest.end());
        return node.in(input).cast(DType::F32).reshape(shape);
    };
    const auto for_each_head = [&](const Symbol& x) {
        return heads == key_heads
                   ? x
                   : x.gather(2, node.list(counting(0, heads)) / node.integer(heads / key_heads));
    };
    const Shape state{batch, heads, depth, width};
    Symbols inputs{for_each_head(split(0, key_heads, {readers, depth})),
                   for_each_head(split(1, key_heads, {depth})),
                   split(2, heads, {width}),
                   node.has(3) ? node.in(3).cast(DType::F32).reshape(state)
                               : node.constant(Tensor::scalar(0)).expand(state),
                   {},
                   {}};
    if (node.has(4)) {
        inputs[kFading] =
            split(4, heads, {node.in(4).size(-1) == heads ? 1 : depth}).map("Exp").expand({depth});
    }
    if (node.has(5)) {
        inputs[kRates] = split(5, node.in(5).size(-1) == 1 ? 1 : heads, {}).expand({heads});
    }
    Symbols results = make_all("StateScan", inputs, {}, node.wants(2) ? 3 : 2);
    const float scale = given.get("scale", 0.0F);
    results[0] = results[0].reshape({batch, steps, heads * readers * width}) *
                 (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(depth)));
    for (size_t i = 0; i < results.size(); ++i) {
        results[i] = results[i].cast(node.in(i > 0 && node.has(3) ? 3 : 0).dtype());
    }
    return results;
}

Symbols expand_causal_convolution(const Expansion& node) {
    const Symbol& x = node.in(0);
    x.expect_rank(3);
    node.in(1).expect_rank(3);
    const int64_t dilation = node.attributes().integer("dilation", 1);
    require(dilation >= 1, "dilation={} is not valid", dilation);
    const Shape kept{x.size(0), x.size(1), element_count(Shape{node.in(1).size(2) - 1, dilation})};
    require(!node.has(3) || node.in(3).shape() == kept, "its past state does not fit");
    const Symbol whole = concat({node.has(3) ? node.in(3) : x.scalar(0).expand(kept), x}, 2);
    const Symbol y = x.count() == 0 ? x
                                    : make("Conv", {whole, node.in(1), node.optional(2)},
                                           {{"group", x.size(1)}, {"dilations", Shape{dilation}}});
    return {node.attributes().choice("activation", "none silu swish") == 0 ? y : y.map("Swish"),
            whole.slice(2, x.size(2), INT64_MAX)};
}

constexpr auto kLinearAttentionOperators = std::to_array<Operator>({
    composite("CausalConvWithState", 2, 4, "activation dilation", expand_causal_convolution,
              Takes::WideTypes),
    composite("LinearAttention", 3, 6,
              "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
              expand_linear_attention),
    Operator{"StateScan", 6, 6, "", infer_state_scan, prepare_state_scan, state_scan_cost}.hidden(),
});

}  // namespace

std::span<const Operator> linear_attention_operators() {
    return kLinearAttentionOperators;
}

}  // namespace opscope::engine

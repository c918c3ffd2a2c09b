#include "engine/ops/decoding/decoding.h"

#include <cmath>
#include <cstring>

#include "engine/core/parallel.h"
#include "engine/cpu/decoding/rotation.h"
#include "engine/cpu/decoding/streamed.h"
#include "engine/cpu/simd/few_bits.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

using own::CachedAttention;
using own::HeadRows;

// `shape` is (batch, heads, any length, width).
void settle_cache(const Expansion& node, size_t input, Shape shape) {
    const Symbol& cache = node.in(input);
    shape[2] = node.attributes().get<int64_t>("capacity");
    require(element_count(shape) > 0, "its cache is empty");
    const TensorType type = own::cache_type(shape);
    if (cache.is_open()) {
        const Tensor zeros = streamed_tensor(type);
        std::ranges::fill(zeros.span<float>(), 0.0F);
        cache.settle(zeros);
        Value& value = node.emitter().graph().values[cache.id()];
        value.fed = std::exchange(value.constant, {});
        value.state = true;
    }
    require(cache.type() == type, "the cache '{}' is used in two shapes", cache.name());
}

// Of (batch, heads, rows, width), or of (batch, rows, heads x width) from `offset` on.
HeadRows rows_of(const Shape& shape, int64_t width, int64_t offset = 0) {
    if (shape.size() == 4) {
        return {0, shape[1] * shape[2] * width, shape[2] * width, width};
    }
    return {offset, shape[1] * shape[2], width, shape[2]};
}

void read_operands(const Expansion& node, CachedAttention& p) {
    const Symbol& queries = node.in(own::kNewQueries);
    const bool by_heads = queries.rank() == 4;
    require(by_heads || queries.rank() == 3, "its queries are {}", queries.type().text());
    p.packed = !node.has(own::kNewKeys);
    const Symbol& keys = p.packed ? queries : node.in(own::kNewKeys);
    const Symbol& values = p.packed ? queries : node.in(own::kNewValues);
    p.batch = queries.size(0);
    p.queries = queries.size(-2);
    p.heads = by_heads ? queries.size(1) : node.attributes().integer("heads", 0);
    p.groups = keys.rank() == 4 ? keys.size(1) : node.attributes().integer("groups", 0);
    require(p.heads > 0 && p.heads < 1 << 24 && p.groups > 0 && p.heads % p.groups == 0,
            "{} query heads do not make {} groups", p.heads, p.groups);
    const int64_t columns = p.packed ? p.heads + 2 * p.groups : p.heads;
    p.depth = queries.size(-1) / (by_heads ? 1 : columns);
    p.width = p.packed ? p.depth : values.size(-1) / (values.rank() == 4 ? 1 : p.groups);
    const auto fits = [&](const Symbol& x, int64_t heads, int64_t width) {
        return x.dtype() == DType::F32 && (x.shape() == Shape{p.batch, heads, p.queries, width} ||
                                           x.shape() == Shape{p.batch, p.queries, heads * width});
    };
    require(fits(queries, columns, p.depth) &&
                (p.packed || (fits(keys, p.groups, p.depth) && fits(values, p.groups, p.width))),
            "its queries, keys and values do not fit each other: {}, {} and {}",
            queries.type().text(), keys.type().text(), values.type().text());
    const int64_t head_offset = p.packed ? p.depth : 0;
    p.query_rows = rows_of(queries.shape(), p.depth);
    p.key_rows = rows_of(keys.shape(), p.depth, p.heads * head_offset);
    p.value_rows = rows_of(values.shape(), p.width, (p.heads + p.groups) * head_offset);
}

Symbol checked_bias(const Symbol& mask, const Symbol& like, CachedAttention& p) {
    const Symbol bias = mask.dtype() == DType::Bool
                            ? where(mask, like.scalar(0), like.scalar(-INFINITY))
                            : mask.cast(DType::F32);
    const Shape scores{p.batch, p.heads, p.queries, bias.size(-1)};
    require(broadcast_shapes(scores, bias.shape()) == scores && bias.size(-1) >= p.queries,
            "a mask of {} does not fit its scores", bias.type().text());
    const Shape strides = bias.type().broadcast_strides(4);
    p.bias_rows = {0, strides[0], strides[1], strides[2]};
    return bias;
}

Symbols expand_attend(const Expansion& node) {
    const Attributes& given = node.attributes();
    CachedAttention p{.capacity = given.get<int64_t>("capacity"),
                      .softcap = given.get("softcap", 0.0F),
                      .causal = given.flag("causal"),
                      .window = std::max<int64_t>(given.integer("window", 0), 0),
                      .interleaved = given.flag("interleaved")};
    read_operands(node, p);
    const float scale = given.get("scale", 0.0F);
    p.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(p.depth));
    settle_cache(node, own::kKeyCache, {p.batch, p.groups, 0, p.depth});
    settle_cache(node, own::kValueCache, {p.batch, p.groups, 0, p.width});
    Symbols inputs = node.inputs();
    if (node.has(own::kScoreBias)) {
        const Symbol& past = node.in(own::kPastLength);
        const Symbol& bias = inputs[own::kScoreBias] =
            checked_bias(inputs[own::kScoreBias], inputs[0], p);
        require(past.is_constant() || bias.size(-1) >= p.capacity,
                "a mask of {} does not cover its {} keys", bias.type().text(), p.capacity);
    }
    if (node.has(own::kCosines)) {
        const Symbol& cosines = node.in(own::kCosines);
        cosines.expect_rank(2);
        p.pairs = cosines.size(1);
        require(cosines.dtype() == DType::F32 && node.in(own::kSines).type() == cosines.type() &&
                    2 * p.pairs <= p.depth,
                "its tables of angles do not fit heads of {}", p.depth);
        require(cosines.size(0) >= p.capacity,
                "the model has {} positions, and the prompt and the new tokens need {}",
                cosines.size(0), p.capacity);
    }
    require(!node.has(own::kSinks) || node.in(own::kSinks).type() == TensorType{.shape = {p.heads}},
            "it needs one sink for each head");
    const Shape shape = inputs[0].rank() == 4 ? Shape{p.batch, p.heads, p.queries, p.width}
                                              : Shape{p.batch, p.queries, p.heads * p.width};
    p.out_rows = rows_of(shape, p.width);
    return {make(kCachedAttention, inputs, attributes_of(p, shape))};
}

CachedAttention problem_of(const Context& context) {
    CachedAttention problem;
    std::memcpy(static_cast<void*>(&problem),
                context.attributes().get<std::string>("problem").data(), sizeof problem);
    return problem;
}

Types infer_cached(const Context& context) {
    return {{DType::F32, context.attributes().get<Shape>("shape")}};
}

Kernel prepare_cached(const Context& context) {
    return own::cached_attention(problem_of(context));
}

// A step's is that of the middle one, whose past is what the plan is first fed.
Cost cost_of_cached(const Context& context) {
    const CachedAttention p = problem_of(context);
    const int64_t length =
        p.appends ? *context.sample(own::kPastLength).data<int64_t>() + p.queries : p.capacity;
    const auto keys = static_cast<double>(length);
    double seen = p.causal ? keys - static_cast<double>(p.queries - 1) / 2 : keys;
    seen = p.window > 0 ? std::min(seen, static_cast<double>(p.window)) : seen;
    const auto across = static_cast<double>(p.batch * (p.depth + p.width));
    return {2 * across * seen * static_cast<double>(p.heads * p.queries),
            across * (p.queries > 1 ? keys : seen) * static_cast<double>(p.groups * sizeof(float)) +
                static_cast<double>(context.in(0).bytes() + context.out().bytes())};
}

Symbols expand_fill(const Expansion& node) {
    const Symbol& rows = node.in(0);
    rows.expect_rank(4);
    require(rows.dtype() == DType::F32 && rows.size(2) <= node.attributes().integer("capacity", 0),
            "{} does not fit the cache", rows.type().text());
    settle_cache(node, 1, rows.shape());
    return {};
}

Types infer_fill(const Context& /*context*/) {
    return {{DType::I64, {}}};
}

Kernel prepare_fill(const Context& context) {
    return own::cache_fill(context.in(0).shape, context.attributes().get<int64_t>("capacity"),
                           context.attributes().flag("holds_keys"));
}

Cost cost_of_fill(const Context& context) {
    return {0, 2 * static_cast<double>(context.in(0).bytes())};
}

Symbols expand_past(const Expansion& node) {
    settle_cache(node, 0, node.in(1).integers());
    return {};
}

Types infer_past(const Context& context) {
    return {
        {dtype_from_onnx(context.attributes().get<int64_t>("to")), context.known(1).to_integers()}};
}

Kernel refuse_past(const Context& /*context*/) {
    reject(
        "a shape or a branch depends on what the model computes, so no one plan serves every "
        "token");
}

Types infer_as_data(const Context& context) {
    return {context.in(0)};
}

Kernel prepare_rms(const Context& context) {
    const int64_t length = context.out().shape.back();
    return {.implementation = "simd:rms_norm",
            .run = [=, rows = context.out().count() / length,
                    epsilon = context.attributes().get<float>("epsilon")](const Buffers& io) {
                parallel_for(rows, length, [&](Share share) {
                    for (int64_t i = share.begin * length; i < share.end * length; i += length) {
                        simd::rms_norm(io.in<float>(0) + i, io.in<float>(1), epsilon,
                                       io.out<float>() + i, length);
                    }
                });
            }};
}

Kernel prepare_rotation(const Context& context) {
    return own::rotation(context.out().shape, context.in(1).broadcast_strides(4));
}

constexpr auto kDecodingOperators = std::to_array<Operator>({
    composite(kAttendToCache, 6, 10, "", expand_attend, Takes::WideTypes).hidden(),
    Operator{kCachedAttention, 6, 10, "", infer_cached, prepare_cached, cost_of_cached}.hidden(),
    Operator{kFillCache, 2, 2, "", infer_fill, prepare_fill, cost_of_fill}
        .with(expand_fill)
        .hidden(),
    Operator{kPastOfCache, 3, 3, "", infer_past, refuse_past, cost_of_moving}
        .with(expand_past)
        .hidden(),
    Operator{kRmsNorm, 2, 2, "", infer_as_data, prepare_rms, cost_per_element<4>}.hidden(),
    Operator{kRotate, 3, 3, "", infer_as_data, prepare_rotation, cost_per_element<3>}.hidden(),
});

}  // namespace

// No file holds these nodes, so the problem travels as its bytes.
AttributeMap attributes_of(const CachedAttention& problem, const Shape& shape) {
    static_assert(std::is_trivially_copyable_v<CachedAttention>);
    return {{"problem", std::string(reinterpret_cast<const char*>(&problem), sizeof problem)},
            {"shape", shape}};
}

std::span<const Operator> decoding_operators() {
    return kDecodingOperators;
}

}  // namespace opscope::engine

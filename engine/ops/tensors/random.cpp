// Random numbers. A node draws the same ones in every run and in every build, so that outputs can
// be compared; the drawing is still timed.
#include "engine/core/random.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "engine/core/parallel.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Kernel prepare_draw(const Context& context) {
    const bool normal = context.attributes().flag("normal");
    return {.implementation = normal ? "loop:normal" : "loop:uniform",
            .run = [=, count = context.out().count(),
                    seed = context.attributes().get<int64_t>("seed")](const Buffers& io) {
                parallel_for(count, normal ? 16 : 1, [&](Share share) {
                    for (int64_t i = share.begin; i < share.end; ++i) {
                        const uint64_t bits = random_bits(seed, i);
                        float value = static_cast<float>(bits >> 40U) * 0x1p-24F;
                        if (normal) {  // by the method of Box and Muller
                            const float turn = static_cast<float>(bits & 0xFFFFFFU) * 0x1p-23F;
                            value = std::sqrt(-2 * std::log(1 - value)) *
                                    std::cos(turn * std::numbers::pi_v<float>);
                        }
                        io.out<float>()[i] = value;
                    }
                });
            }};
}

// In f32: uniform from 0 up to, but without, 1, or else standard normal.
Symbol draw(const Expansion& node, const Shape& shape, bool normal = false) {
    uint64_t seed = 0;
    if (node.attributes().has("seed")) {
        seed = node.op() == "Dropout"
                   ? node.attributes().get<int64_t>("seed")
                   : std::bit_cast<uint32_t>(node.attributes().get<float>("seed"));
    }
    const auto stream = static_cast<int64_t>(random_bits(seed, node.emitter().next_serial()));
    return node.emitter().add(
        "Draw", {}, {{"shape", shape}, {"seed", stream}, {"normal", normal ? 1 : 0}}, 1)[0];
}

template <bool Normal>
Symbols expand_random(const Expansion& node) {
    const Attributes& given = node.attributes();
    const DType dtype = node.dtype("dtype", node.has(0) ? node.in(0).dtype() : DType::F32);
    require(is_float(dtype), "makes floating-point numbers, not {}", name_of(dtype));
    const Symbol unit =
        draw(node, node.has(0) ? node.in(0).shape() : given.get<Shape>("shape"), Normal);
    const double offset = given.get(Normal ? "mean" : "low", 0.0F);
    const double scale = Normal ? given.get("scale", 1.0F) : given.get("high", 1.0F) - offset;
    return {(unit.cast(widened(dtype)) * scale + offset).cast(dtype)};
}

Symbols expand_bernoulli(const Expansion& node) {
    const Symbol& chance = node.in(0);
    return {make("Less", {draw(node, chance.shape()), chance.cast(DType::F32)})
                .cast(node.dtype("dtype", chance.dtype()))};
}

// A sample is the number of running totals of the chances that a uniform draw has passed.
Symbols expand_multinomial(const Expansion& node) {
    const Symbol& logits = node.in(0);
    logits.expect_rank(2);
    const Symbol totals = make("CumSum", {logits.cast(DType::F32).map("Softmax"), node.integer(1)});
    const Symbol draws = draw(node, {logits.size(0), node.attributes().integer("sample_size", 1)}) *
                         totals.slice(1, -1, INT64_MAX);
    return {make("GreaterOrEqual", {draws.unsqueeze(2), totals.slice(1, 0, -1).unsqueeze(1)})
                .cast(node.dtype("dtype", DType::I32))
                .reduce("ReduceSum", {2}, false)};
}

Symbols expand_dropout(const Expansion& node) {
    const Symbol& x = node.in(0);
    if (!node.has(2) || node.in(2).integer() == 0) {
        const Symbol one = x.scalar(1).cast(node.opset() < 10 ? x.dtype() : DType::Bool);
        return {x.map("Identity"), node.wants(1) ? one.expand(x.shape()) : Symbol()};
    }
    const double ratio = node.has(1) ? node.in(1).number() : 0.5;
    require(ratio >= 0 && ratio < 1, "a ratio of {} is out of range", ratio);
    const Symbol draws = draw(node, x.shape());
    const Symbol kept = make("GreaterOrEqual", {draws, draws.scalar(ratio)});
    return {x * kept.cast(x.dtype()) * (1 / (1 - ratio)), kept};
}

constexpr auto kRandomOperators = std::to_array<Operator>({
    composite("Bernoulli", 1, 1, "dtype seed", expand_bernoulli),
    {.name = "Draw",
     .min_inputs = 0,
     .infer =
         [](const Context& context) {
             return Types{{DType::F32, context.attributes().get<Shape>("shape")}};
         },
     .prepare = prepare_draw,
     .cost = cost_per_element<1>,
     .internal = true,
     .folds = false},
    composite("Dropout", 1, 3, "is_test ratio seed", expand_dropout),
    composite("Multinomial", 1, 1, "dtype sample_size seed", expand_multinomial),
    composite("RandomNormal", 0, 0, "dtype mean scale seed shape", expand_random<true>),
    composite("RandomNormalLike", 1, 1, "dtype mean scale seed", expand_random<true>),
    composite("RandomUniform", 0, 0, "dtype high low seed shape", expand_random<false>),
    composite("RandomUniformLike", 1, 1, "dtype high low seed", expand_random<false>),
});

}  // namespace

std::span<const Operator> random_operators() {
    return kRandomOperators;
}

}  // namespace opscope::engine

// The kernels of language models, against their definitions in doubles, on every instruction set.
#include <numeric>
#include <random>

#include "engine/core/parallel.h"
#include "engine/cpu/decoding/block_product.h"
#include "engine/cpu/decoding/cached_attention.h"
#include "engine/cpu/simd/few_bits.h"
#include "engine/generation/generator.h"
#include "engine/generation/prompts.h"
#include "engine/load_model.h"
#include "tests/engine/support.h"
#include "tests/engine/targets.h"

namespace opscope::engine {
namespace {

class Draws {
public:
    explicit Draws(uint64_t seed) : random_(seed) {}
    int64_t from(int64_t low, int64_t high) {
        return std::uniform_int_distribution(low, high)(random_);
    }
    bool either() { return from(0, 1) == 1; }
    Tensor floats(const Shape& shape) { return random_floats(shape, random_(), 0, 1); }

private:
    std::mt19937_64 random_;
};

double weight_of(const BlockWeights& weights, const own::BlockProduct& p, int64_t k,
                 int64_t column) {
    const int64_t blocks = weights.scales.shape()[1];
    const int64_t bit = (column * blocks * p.block + k) * p.bits;
    const int code = weights.codes.data<uint8_t>()[bit / 8] >> bit % 8 & ((1 << p.bits) - 1);
    const int64_t at = column * blocks + k / p.block;
    const double zero = p.has_zeros ? weights.zeros.data<float>()[at] : 1 << (p.bits - 1);
    return (code - zero) * weights.scales.data<float>()[at];
}

// Whole numbers, with 127 in each block, which rounding to int8 leaves as they are.
Tensor exact_rows(Draws& draws, const own::BlockProduct& p) {
    Tensor data({DType::F32, {p.rows, p.depth}});
    for (int64_t i = 0; i < p.rows * p.depth; ++i) {
        const int64_t extreme = draws.either() ? 127 : -127;
        data.data<float>()[i] = i % p.depth % p.block == 0 ? extreme : draws.from(-127, 127);
    }
    return data;
}

void check_block_product(uint64_t seed) {
    Draws draws(seed);
    configure_threads(static_cast<int>(draws.from(1, 3)), {});
    const own::BlockProduct p{.rows = draws.either() ? 1 : draws.from(2, seed % 8 == 0 ? 300 : 14),
                              .depth = draws.from(1, 330),
                              .columns = draws.from(1, 100),
                              .bits = draws.either() ? 4 : 8,
                              .block = int64_t{16} << draws.from(0, 3),
                              .has_zeros = draws.either(),
                              .rounds_data = draws.either(),
                              .epilogue = {.bias = true, .residual = true}};
    const int64_t blocks = (p.depth + p.block - 1) / p.block;
    BlockWeights weights{Tensor({DType::U8, {p.columns, blocks, p.block * p.bits / 8}}),
                         draws.floats({p.columns, blocks}),
                         p.has_zeros ? draws.floats({p.columns, blocks}) : Tensor()};
    std::ranges::generate(weights.codes.span<uint8_t>(),
                          [&] { return seed % 5 == 0 ? 255 : draws.from(0, 255); });
    const Tensor data = p.rounds_data ? exact_rows(draws, p) : draws.floats({p.rows, p.depth});
    const Tensor bias = draws.floats({p.columns});
    const Tensor residual = draws.floats({p.rows, p.columns});
    std::vector<double> expected = residual.to_doubles();
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
        expected[i] += bias.data<float>()[i % p.columns];
        for (int64_t k = 0; k < p.depth; ++k) {
            expected[i] += data.data<float>()[i / p.columns * p.depth + k] *
                           weight_of(weights, p, k, i % p.columns);
        }
    }
    on_every_target([&] {
        const Tensor result = evaluate(own::block_product(p, own::pack_blocks(p, weights)),
                                       {data, {}, bias, residual}, residual.type());
        EXPECT_LT(relative_error(result, expected), 1e-5) << "seed " << seed;
    });
}

TEST(Decoding, BlockProductsMatchTheirDefinition) {
    for (uint64_t seed = 1; seed <= 60; ++seed) {
        check_block_product(seed);
    }
}

TEST(Decoding, AValueThatIsNotFiniteReachesOnlyItsOwnRow) {
    const own::BlockProduct p{.rows = 3, .depth = 64, .columns = 5, .rounds_data = true};
    const BlockWeights weights = quantize_blocks(random_floats({64, 5}, 1, 0, 1), false, 4, 32);
    const Tensor data = random_floats({3, 64}, 2, 0, 1);
    data.data<float>()[7] = NAN;
    data.data<float>()[64 + 40] = INFINITY;
    on_every_target([&] {
        const Tensor result = evaluate(own::block_product(p, own::pack_blocks(p, weights)), {data},
                                       {DType::F32, {3, 5}});
        for (int64_t i = 0; i < 15; ++i) {
            EXPECT_EQ(std::isfinite(result.data<float>()[i]), i >= 10) << i;
        }
    });
}

TEST(Decoding, QuantizedWeightsLieWithinALevelOfTheirOwn) {
    for (uint64_t seed = 1; seed <= 20; ++seed) {
        Draws draws(seed);
        const own::BlockProduct p{.depth = draws.from(1, 100),
                                  .columns = draws.from(1, 150),
                                  .bits = seed % 2 == 0 ? 4 : 8};
        const bool turned = draws.either();
        const Tensor matrix =
            draws.floats(turned ? Shape{p.columns, p.depth} : Shape{p.depth, p.columns});
        const BlockWeights weights = quantize_blocks(matrix, turned, p.bits, p.block);
        double worst = 0;
        for (int64_t i = 0; i < p.depth * p.columns; ++i) {
            const int64_t k = turned ? i % p.depth : i / p.columns;
            const int64_t column = turned ? i / p.depth : i % p.columns;
            const double level = std::abs(
                weights.scales.data<float>()[column * weights.scales.shape()[1] + k / p.block]);
            const double own = matrix.data<float>()[i];
            // The far end has one level fewer than the end of the largest weight.
            const bool is_clipped = std::abs(own) / level > (1 << (p.bits - 1)) - 0.5;
            worst = std::max(worst, std::abs(weight_of(weights, p, k, column) - own) / level /
                                        (is_clipped ? 2 : 1));
        }
        EXPECT_LT(worst, 0.5001) << "seed " << seed;
    }
}

// Operands of (batch, heads, tokens, width), for all the tokens of a generation.
struct WholeAttention {
    own::CachedAttention p;
    Tensor queries;
    Tensor keys;
    Tensor values;
    Tensor bias;  // (heads, tokens, tokens)

    [[nodiscard]] std::vector<double> mixed(int64_t item, int64_t head, int64_t query) const {
        const int64_t cache = item * p.groups + head / (p.heads / p.groups);
        const float* own =
            queries.data<float>() + ((item * p.heads + head) * p.capacity + query) * p.depth;
        std::vector<double> sums(p.width);
        double total = 0;
        for (int64_t key = p.window > 0 ? std::max<int64_t>(query + 1 - p.window, 0) : 0;
             key <= query; ++key) {
            const int64_t row = cache * p.capacity + key;
            const double score =
                p.scale *
                std::inner_product(own, own + p.depth, keys.data<float>() + row * p.depth, 0.0);
            const double share = std::exp(
                score + bias.data<float>()[(head * p.capacity + query) * p.capacity + key]);
            total += share;
            for (int64_t i = 0; i < p.width; ++i) {
                sums[i] += share * values.data<float>()[row * p.width + i];
            }
        }
        std::ranges::for_each(sums, [&](double& sum) { sum /= total; });
        return sums;
    }

    // `count` tokens from `past` on.
    [[nodiscard]] double error_of_step(int64_t past, int64_t count, const Tensor& key_cache,
                                       const Tensor& value_cache) const {
        own::CachedAttention step = p;
        const auto rows = [&](int64_t heads, int64_t width) {
            return own::HeadRows{past * width, heads * p.capacity * width, p.capacity * width,
                                 width};
        };
        step.queries = count;
        step.query_rows = rows(p.heads, p.depth);
        step.key_rows = rows(p.groups, p.depth);
        step.value_rows = rows(p.groups, p.width);
        step.bias_rows = {past * p.capacity, 0, p.capacity * p.capacity, p.capacity};
        step.out_rows = {0, p.heads * count * p.width, count * p.width, p.width};
        std::vector<double> expected;
        for (int64_t i = 0; i < p.batch * p.heads * count; ++i) {
            std::ranges::copy(mixed(i / count / p.heads, i / count % p.heads, past + i % count),
                              std::back_inserter(expected));
        }
        return relative_error(
            evaluate(own::cached_attention(step),
                     {queries, keys, values, key_cache, value_cache, Tensor::list({past}), bias},
                     {DType::F32, {std::ssize(expected)}}),
            expected);
    }
};

TEST(Decoding, AttentionOnCachesMatchesItsDefinition) {
    for (uint64_t seed = 1; seed <= 16; ++seed) {
        Draws draws(seed);
        configure_threads(static_cast<int>(draws.from(1, 4)), {});
        own::CachedAttention p{.batch = draws.from(1, 2),
                               .groups = draws.from(1, 2),
                               .depth = draws.from(1, 40),
                               .width = draws.from(1, 80),
                               .capacity = draws.from(4, 72),
                               .scale = 0.3F,
                               .causal = true,
                               .window = draws.either() ? draws.from(1, 20) : 0};
        p.heads = p.groups * draws.from(1, 3);
        const WholeAttention whole{p, draws.floats({p.batch, p.heads, p.capacity, p.depth}),
                                   draws.floats({p.batch, p.groups, p.capacity, p.depth}),
                                   draws.floats({p.batch, p.groups, p.capacity, p.width}),
                                   draws.floats({p.heads, p.capacity, p.capacity})};
        on_every_target([&] {
            // What an earlier generation has left must not matter.
            const Tensor keys(own::cache_type({p.batch, p.groups, p.capacity, p.depth}));
            const Tensor values(own::cache_type({p.batch, p.groups, p.capacity, p.width}));
            std::ranges::fill(keys.span<float>(), NAN);
            std::ranges::fill(values.span<float>(), NAN);
            EXPECT_LT(whole.error_of_step(0, p.capacity - 3, keys, values), 1e-5) << seed;
            for (int64_t past = p.capacity - 3; past < p.capacity; ++past) {
                EXPECT_LT(whole.error_of_step(past, 1, keys, values), 1e-5) << seed;
            }
            EXPECT_THROW(std::ignore = evaluate(own::cached_attention({1, 1, 1, 2, 1, 1, 1}),
                                                {keys, keys, keys, keys, values, Tensor::list({0})},
                                                {DType::F32, {2}}),
                         InputError);
        });
    }
}

TEST(Decoding, TheLikeliestTokenIsTheFirstOfTheLargest) {
    for (uint64_t seed = 1; seed <= 30; ++seed) {
        Draws draws(seed);
        std::vector<float> logits(draws.from(1, 900));
        std::ranges::generate(logits, [&] { return draws.from(-200, -1); });
        const auto expected = std::ranges::max_element(logits) - logits.begin();
        logits.push_back(NAN);
        on_every_target(
            [&] { EXPECT_EQ(simd::position_of_largest(logits.data(), logits.size()), expected); });
    }
}

Tensor logits_by_steps(Generator& generator) {
    Generated made{.logits =
                       Tensor({.shape = {1, generator.new_tokens(), generator.vocabulary()}})};
    generator.generate(made);
    return made.logits;
}

TEST(Decoding, StepsGiveWhatOnePassDoesAndForgetTheLastPrompt) {
    const LanguageModel model = load_language_model("zoo:decoder_tiny");
    const auto prompt = [&](uint64_t seed) {
        return make_prompt(model, {.tokens = 60, .next_tokens = 9, .seed = seed}).tensors;
    };
    Generator stepping(model, {.threads = 2}, prompt(1), 9);
    const std::vector<double> first = logits_by_steps(stepping).to_doubles();
    stepping.feed(prompt(5));
    Generator whole(model, {.threads = 1}, prompt(5), 9, /*at_once=*/true);
    whole.session().plan().run();
    EXPECT_GT(relative_error(whole.last_logits(), first), 0.1);
    EXPECT_LT(relative_error(logits_by_steps(stepping), whole.last_logits().to_doubles()), 1e-5);
}

}  // namespace
}  // namespace opscope::engine

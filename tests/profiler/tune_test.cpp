// The parts of tune that are plain arithmetic.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "common/error.h"
#include "engine/graph/node_options.h"
#include "profiler/tune/arithmetics.h"
#include "profiler/tune/front.h"
#include "profiler/tune/measure.h"

namespace opscope::profiler {
namespace {

using engine::Tensor;

TEST(EfficientMixes, HoldTheBestOfAllMixesForEveryBudget) {
    for (unsigned seed = 0; seed < 20; ++seed) {
        std::mt19937 random(seed);
        std::uniform_real_distribution<double> draw(-0.2, 1);
        std::vector<std::vector<TradeOff>> groups(6);
        std::vector<TradeOff> all(1);
        for (std::vector<TradeOff>& options : groups) {
            options = {{draw(random), std::abs(draw(random))},
                       {draw(random), std::abs(draw(random))}};
            for (const TradeOff before : std::vector(all)) {
                for (const TradeOff option : options) {
                    all.push_back({before.saved + option.saved, before.error + option.error});
                }
            }
        }
        const std::vector<Mix> front = efficient_mixes(groups, 0);
        for (const TradeOff mix : all) {
            EXPECT_TRUE(std::ranges::any_of(front, [&](const Mix& best) {
                return best.total.error <= mix.error + 1e-12 &&
                       best.total.saved >= mix.saved - 1e-12;
            }));
        }
        for (const Mix& mix : front) {
            double saved = 0;
            for (size_t group = 0; group < groups.size(); ++group) {
                saved += mix.picks[group] < 0 ? 0 : groups[group][mix.picks[group]].saved;
            }
            EXPECT_NEAR(saved, mix.total.saved, 1e-12);
        }
    }
}

TEST(SampleErrors, PoolUnderTheMask) {
    const Batch batch{.mask = Tensor::integers({1, 3}, std::array<int64_t, 3>{1, 1, 0})};
    const Tensor original = Tensor::floats({1, 3, 2}, std::array<float, 6>{1, 0, 2, 0, 5, 5});
    const Tensor changed = Tensor::floats({1, 3, 2}, std::array<float, 6>{1, 4, 2, 0, NAN, -9});
    const SampleError error = sample_errors(batch, {original}, {changed}, {Budget::Measure::Kl})[0];
    EXPECT_DOUBLE_EQ(error.cosine, 0.6);  // (3, 0) against (3, 4)
    EXPECT_EQ(error.noise, std::vector{16.0});
    EXPECT_EQ(error.signal, std::vector{5.0});
    const double p = 1 / (1 + std::exp(-1.0));
    const double q = 1 / (1 + std::exp(3.0));
    EXPECT_NEAR(error.kl, (p * std::log(p / q) + (1 - p) * std::log((1 - p) / (1 - q))) / 2, 1e-12);
}

TEST(SampleErrors, ClassesAreNotMaskedWhereTheyAreAsManyAsTheTokens) {
    const Batch batch{.mask = Tensor::integers({1, 2}, std::array<int64_t, 2>{1, 0}),
                      .fixed_outputs = {0}};
    const Tensor original = Tensor::floats({1, 2}, std::array<float, 2>{3, 0});
    const Tensor changed = Tensor::floats({1, 2}, std::array<float, 2>{3, 4});
    const SampleError error = sample_errors(batch, {original}, {changed}, {Budget::Measure::Kl})[0];
    EXPECT_DOUBLE_EQ(error.cosine, 0.6);
    EXPECT_EQ(error.noise, std::vector{16.0});
}

TEST(SampleErrors, ABudgetThatCannotSeeAScoresErrorIsRefused) {
    const Batch batch{.rows = 2, .samples = 2};
    for (const engine::Shape& shape : {engine::Shape{2}, engine::Shape{2, 1}}) {
        const Tensor original = Tensor::floats(shape, std::array<float, 2>{5, 5});
        const Tensor changed = Tensor::floats(shape, std::array<float, 2>{1, 2});
        const auto errors = [&](Budget::Measure measure) {
            return sample_errors(batch, {original}, {changed}, {measure});
        };
        EXPECT_THROW(errors(Budget::Measure::Cosine), InputError);
        EXPECT_THROW(errors(Budget::Measure::Kl), InputError);
        EXPECT_EQ(errors(Budget::Measure::Sqnr)[1].noise, std::vector{9.0});
    }
}

TEST(SampleErrors, AnOutputThatIsNotFiniteKeepsNoBudget) {
    const Tensor original = Tensor::floats({1, 2}, std::array<float, 2>{1, 2});
    const Tensor spoiled = Tensor::floats({1, 2}, std::array<float, 2>{1, NAN});
    for (const Budget budget :
         {Budget{Budget::Measure::Cosine, 0}, Budget{Budget::Measure::Sqnr, 0},
          Budget{Budget::Measure::Kl, 100}}) {
        EXPECT_TRUE(judge_errors(sample_errors({}, {original}, {original}, budget), budget).safe);
        EXPECT_FALSE(judge_errors(sample_errors({}, {original}, {spoiled}, budget), budget).safe);
    }
}

TEST(JudgeErrors, TheIntervalOfAShareCoversItsQuantile) {
    constexpr int kRepeats = 60;
    int covered = 0;
    for (unsigned seed = 0; seed < kRepeats; ++seed) {
        std::mt19937 random(seed);
        std::vector<SampleError> errors(150);
        for (SampleError& error : errors) {
            error.cosine = std::uniform_real_distribution<double>()(random);
        }
        const ErrorFigure figure = judge_errors(errors, {Budget::Measure::Cosine, 0, 0.9}).figure;
        EXPECT_EQ(
            std::ranges::count_if(
                errors, [&](const SampleError& error) { return error.cosine >= figure.value; }),
            135);
        covered += figure.low <= 0.1 && 0.1 <= figure.high ? 1 : 0;
    }
    EXPECT_GE(covered, 52);  // 95% gives fewer once in 400 times
}

TEST(Recipes, NameExactlyThePickedLayers) {
    std::vector<LayerGroup> groups;
    std::vector<engine::SourceNode> sources;
    for (int block = 0; block < 12; ++block) {
        const std::string stem = fmt::format("/layer.{}/", block);
        groups.push_back({{stem + "self/query/MatMul", stem + "self/key/MatMul"}});
        groups.push_back({{stem + "output/MatMul"}});
        for (const char* name :
             {"self/query/MatMul", "self/key/MatMul", "self/MatMul", "output/MatMul"}) {
            sources.push_back({.name = stem + name});
        }
    }
    EXPECT_EQ(recipe_of(groups, Picks(groups.size(), 2), sources).size(), 2);
    for (unsigned seed = 0; seed < 30; ++seed) {
        std::mt19937 random(seed);
        Picks picks(groups.size());
        std::map<std::string, std::string> wanted;
        for (size_t group = 0; group < groups.size(); ++group) {
            picks[group] = static_cast<int8_t>(random() % 8 < seed % 8 ? 2 : -1);
            for (const std::string& node : groups[group].nodes) {
                wanted[node] = picks[group] < 0 ? "" : "dynamic";
            }
        }
        engine::Options options{.rules = recipe_of(groups, picks, sources)};
        bind_rules(options, sources);
        for (int node = 0; node < std::ssize(sources); ++node) {
            EXPECT_EQ(is_quantized(options.of({&node, 1})), !wanted[sources[node].name].empty());
        }
    }
}

TEST(Savings, CountALayersConversionsAndShareTheRest) {
    const std::vector<LayerGroup> groups{{{"a"}}, {{"b"}}, {{"c"}}};
    const std::vector<OperatorTime> before{
        {{"a"}, 6}, {{"b", "bias"}, 2}, {{"c"}, 1}, {{"norm"}, 1}};
    const std::vector<OperatorTime> after{
        {{"a:Quantize"}, 1}, {{"a"}, 2}, {{"b"}, 1}, {{"c"}, 1}, {{"bias", "norm"}, 2}};
    EXPECT_EQ(savings(groups, {0, 0, -1}, before, after), (std::vector{2.25, 0.75, 0.0}));
}

TEST(Savings, ASmallLayerIsNotCreditedWithTheNoiseOfAllOthers) {
    const std::vector<OperatorTime> before{{{"head"}, 1}, {{"body"}, 400}};
    const std::vector<OperatorTime> after{{{"head"}, 1.5}, {{"body"}, 330}};
    EXPECT_EQ(savings(std::vector<LayerGroup>{{{"head"}}}, {0}, before, after), std::vector{0.0});
}

}  // namespace
}  // namespace opscope::profiler

#include "profiler/statistics/statistics.h"

#include <numbers>

#include "profiler/statistics/scores.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

std::vector<double> eight_logs() {
    return {0.010, 0.032, -0.004, 0.021, 0.015, 0.027, 0.008, 0.019};
}

// The expected figures are SciPy's, from ttest_1samp and ttest_ind(equal_var=False).
TEST(Statistics, IntervalsMatchSciPy) {
    const Estimate paired = estimate_paired({eight_logs()});
    EXPECT_NEAR(paired.interval.value_or(Interval{}).low, 1.0064783199, 1e-9);
    EXPECT_NEAR(paired.interval.value_or(Interval{}).high, 1.0258715810, 1e-9);
    EXPECT_NEAR(paired.p_value, 0.0054285504, 1e-9);
    const Estimate unpaired = estimate_unpaired({{0.0, 0.05, -0.03}}, {eight_logs()}, 0);
    EXPECT_NEAR(unpaired.interval.value_or(Interval{}).low, 0.9165081910, 1e-9);
    EXPECT_NEAR(unpaired.p_value, 0.7295965987, 1e-9);
}

// The middle six of ten, and Yuen's error of their mean, from the winsorized sum of squares.
TEST(Statistics, ATrimmedMeanPassesOverAWildTrial) {
    std::vector<double> logs = eight_logs();
    logs.insert(logs.end(), {3.4, 0.012});
    const Estimate change = estimate_paired({trimmed({logs, Design::Sequential}).logs});
    EXPECT_NEAR(std::log(change.ratio.value_or(1)), 0.104 / 6, 1e-12);
    EXPECT_NEAR(change.error, 0.0040398020, 1e-9);
    EXPECT_EQ(trimmed({logs, Design::TwoStage}).logs, logs);
}

// With one of two cases turned round, the mean is half of the difference in Welch's test.
TEST(Statistics, AGeometricMeanMatchesSciPy) {
    const std::array cases{TrialLogs{{0.0, -0.05, 0.03}}, TrialLogs{eight_logs()}};
    const Estimate mean = estimate_geometric_mean(cases);
    EXPECT_NEAR(mean.interval.value_or(Interval{}).low, std::sqrt(0.9165081910), 1e-9);
    EXPECT_NEAR(mean.p_value, 0.7295965987, 1e-9);
    EXPECT_EQ(mean.trials, 3);
    EXPECT_FALSE(estimate_geometric_mean({}).ratio);
}

TEST(Statistics, AGeometricMeanCoversTheTruthAmongCasesOfUnequalNoise) {
    constexpr int kStudies = 2000;
    Dice dice(1);
    int covered = 0;
    for (int study = 0; study < kStudies; ++study) {
        std::vector cases(9, TrialLogs{std::vector<double>(kLeastTrials)});
        for (int i = 0; i < 9; ++i) {
            const double noise = 0.002 * (1 + i * i);
            std::ranges::generate(cases[i].logs, [&] { return 0.05 * i + dice.normal(noise); });
        }
        const auto [low, high] = estimate_geometric_mean(cases).interval.value_or(Interval{});
        covered += low < std::exp(0.2) && std::exp(0.2) < high ? 1 : 0;
    }
    EXPECT_NEAR(covered / double{kStudies}, 0.95, 0.015);
}

TEST(Statistics, OneTrialHasNoIntervalAndSevenHaveNoVerdict) {
    EXPECT_FALSE(estimate_paired({{0.5}}).interval);
    EXPECT_FALSE(estimate_paired({}).ratio);
    EXPECT_EQ(judge(estimate_paired({std::vector(7, 0.5)}), 0.01, true), Verdict::Undecided);
    EXPECT_EQ(judge(estimate_paired({std::vector(8, 0.5)}), 0.01, true), Verdict::Slower);
}

TEST(Statistics, VerdictsNeedBothSizeAndCertainty) {
    const auto verdict = [](double low, double ratio, double high, bool significant = true) {
        return judge({ratio, Interval{low, high}, 0, 8, {}, true}, 0.01, significant);
    };
    EXPECT_EQ(verdict(1.001, 1.02, 1.04), Verdict::Slower);
    EXPECT_EQ(verdict(0.96, 0.98, 0.999), Verdict::Faster);
    EXPECT_EQ(verdict(1.002, 1.005, 1.008), Verdict::Same);
    EXPECT_EQ(verdict(1.002, 1.008, 1.014), Verdict::Undecided);
    EXPECT_EQ(verdict(0.99, 1.05, 1.11), Verdict::Undecided);
    EXPECT_EQ(verdict(1.001, 1.02, 1.04, false), Verdict::Undecided);
}

TEST(Statistics, WithNoOtherNoiseTheIntervalIsTheAllowanceForDrift) {
    const Estimate change =
        estimate_unpaired({std::vector(8, 0.0)}, {std::vector(8, std::numbers::ln2)}, 0.25);
    EXPECT_NEAR(change.interval.value_or(Interval{}).low, 1.6, 1e-5);
    EXPECT_NEAR(change.interval.value_or(Interval{}).high, 2.5, 1e-5);
    EXPECT_NEAR(p_value_beyond(change, 1.6), 0.05, 1e-5);
    EXPECT_EQ(p_value_beyond(change, 2.1), 1);
}

TEST(Statistics, UnpairedIntervalsCoverProcessesThatDrift) {
    constexpr int kPairs = 4000;
    Dice dice(2);
    const double of_one_process = std::log(1.2) / kNormalCritical / std::numbers::sqrt2;
    const auto one_process = [&] {
        TrialLogs sample{std::vector(20, dice.normal(of_one_process))};
        for (double& trial : sample.logs) {
            trial += dice.normal(0.03);
        }
        return sample;
    };
    const auto four_processes = [&] {
        TrialLogs sample{std::vector<double>(4), Design::Files};
        std::ranges::generate(sample.logs, [&] { return dice.normal(of_one_process); });
        return sample;
    };
    int alarms = 0;
    int pooled_alarms = 0;
    for (int pair = 0; pair < kPairs; ++pair) {
        const auto alarm = [](const Estimate& change) {
            return is_change(judge(change, 0.01, true)) ? 1 : 0;
        };
        alarms += alarm(estimate_unpaired(one_process(), one_process(), 0.2));
        pooled_alarms += alarm(estimate_unpaired(four_processes(), four_processes(), 0));
    }
    EXPECT_NEAR(alarms / double{kPairs}, 0.05, 0.015);
    EXPECT_NEAR(pooled_alarms / double{kPairs}, 0.04, 0.015);
}

// Exactly, over every count of samples that the candidate wins and loses.
TEST(Scores, TheIntervalCoversTheTruthEvenWhereFewSamplesDiffer) {
    constexpr int kSamples = 30;
    for (const auto& [wins, losses] :
         {std::pair{0.001, 0.03}, {0.01, 0.08}, {0.05, 0.05}, {0.1, 0.3}}) {
        double covered = 0;
        for (int won = 0; won <= kSamples; ++won) {
            for (int lost = 0; won + lost <= kSamples; ++lost) {
                std::vector<double> before(kSamples);
                std::vector<double> after(kSamples);
                std::fill_n(after.begin(), won, 1);
                std::fill_n(before.begin() + won, lost, 1);
                const auto [low, high] =
                    compare_scores({.scores = {{"top1", before}}}, {.scores = {{"top1", after}}})
                        .at(0)
                        .interval.value_or(Interval{});
                const int tied = kSamples - won - lost;
                const double chance = std::tgamma(kSamples + 1) / std::tgamma(won + 1) /
                                      std::tgamma(lost + 1) / std::tgamma(tied + 1) *
                                      std::pow(wins, won) * std::pow(losses, lost) *
                                      std::pow(1 - wins - losses, tied);
                covered += low <= wins - losses && wins - losses <= high ? chance : 0;
            }
        }
        EXPECT_GE(covered, 0.94) << wins << " " << losses;
    }
}

TEST(Statistics, HolmStepsDownAndStopsAtTheFirstFailure) {
    EXPECT_THAT(holm_rejections(std::array{0.04, 0.012, 0.03, 0.016}),
                ElementsAre(false, true, false, true));
}

}  // namespace
}  // namespace opscope::profiler

#include "profiler/statistics/statistics.h"

#include <iostream>
#include <numbers>

#include "profiler/recording/schedule.h"
#include "profiler/statistics/scores.h"
#include "profiler/statistics/timings.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

constexpr std::array kPilot{0.010, 0.032, -0.004, 0.021, 0.015, 0.027, 0.008, 0.019};

// The expected figures are SciPy's, from ttest_1samp and ttest_ind(equal_var=False).
TEST(Statistics, IntervalsMatchSciPy) {
    const Estimate paired = estimate_paired(kPilot);
    EXPECT_NEAR(paired.interval.value_or(Interval{}).low, 1.0064783199, 1e-9);
    EXPECT_NEAR(paired.interval.value_or(Interval{}).high, 1.0258715810, 1e-9);
    EXPECT_NEAR(paired.p_value, 0.0054285504, 1e-9);
    const Estimate unpaired =
        estimate_unpaired({{0.0, 0.05, -0.03}}, {{kPilot.begin(), kPilot.end()}}, 0);
    EXPECT_NEAR(unpaired.interval.value_or(Interval{}).low, 0.9165081910, 1e-9);
    EXPECT_NEAR(unpaired.p_value, 0.7295965987, 1e-9);
    EXPECT_EQ(trials_needed(kPilot, 0.01), 30);
}

// With one of two cases turned round, the mean is half of the difference in Welch's test.
TEST(Statistics, AGeometricMeanMatchesSciPy) {
    const std::array cases{std::vector{0.0, -0.05, 0.03},
                           std::vector(kPilot.begin(), kPilot.end())};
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
        std::vector<std::vector<double>> cases(9, std::vector<double>(kPilotTrials));
        for (int i = 0; i < 9; ++i) {
            const double noise = 0.002 * (1 + i * i);
            std::ranges::generate(cases[i], [&] { return 0.05 * i + dice.normal(noise); });
        }
        const auto [low, high] = estimate_geometric_mean(cases).interval.value_or(Interval{});
        covered += low < std::exp(0.2) && std::exp(0.2) < high ? 1 : 0;
    }
    EXPECT_NEAR(covered / double{kStudies}, 0.95, 0.015);
}

TEST(Statistics, OneTrialHasNoIntervalAndSevenHaveNoVerdict) {
    EXPECT_FALSE(estimate_paired(std::array{0.5}).interval);
    EXPECT_FALSE(estimate_paired({}).ratio);
    EXPECT_EQ(judge(estimate_paired(std::vector(7, 0.5)), 0.01, true), Verdict::Undecided);
    EXPECT_EQ(judge(estimate_paired(std::vector(8, 0.5)), 0.01, true), Verdict::Slower);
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
        TrialLogs sample{std::vector<double>(4), true};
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

TEST(Schedule, TheBudgetCapsTheTrialsButNeverBelowThePilot) {
    EXPECT_EQ(affordable_trials(100, 4, 20), 40);
    EXPECT_EQ(affordable_trials(12, 4, 20), 12);
    EXPECT_EQ(affordable_trials(100, 60, 20), 8);
    for (const double run : {0.0, 1e-6, 1e-3, 0.02, 5.0}) {
        const TrialShape shape = shape_trials({0.1, run, 100}, 20);
        const int least = run < 1 ? 4 : 2;
        EXPECT_TRUE(shape.rounds >= least && shape.rounds % 2 == 0 && shape.runs >= 1);
        const double pilot = kPilotTrials * (0.1 + shape.rounds * (shape.runs + 1) * run);
        EXPECT_TRUE(pilot < 20 || (shape.rounds == least && shape.runs == 1)) << run;
    }
}

// A machine whose speed wanders, with a bias in each worker and runs that are now and then far
// too slow. The noise spans the cases where the pilot suffices and where the budget runs out.
class NoisyMachine {
public:
    explicit NoisyMachine(uint64_t seed)
        : dice_(seed),
          bias_(0.0007 * std::pow(2, dice_.between(0, 8) / 2.0)),
          jitter_(0.001 * static_cast<double>(dice_.between(1, 10))) {}

    void add_trial(std::array<storage::Build, 2>& builds, double true_ratio) {
        const std::array levels{dice_.normal(bias_), std::log(true_ratio) + dice_.normal(bias_)};
        for (storage::Build& build : builds) {
            build.trials.push_back({.number = static_cast<int>(build.trials.size())});
        }
        drift_ += dice_.normal(0.05);
        for (int round = 0; round < 5; ++round) {
            const int64_t first = dice_.between(0, 1);
            for (const int64_t side : {first, 1 - first}) {
                drift_ += 0.001 + dice_.normal(0.002);
                const double outlier = dice_.chance(0.03) ? std::abs(dice_.normal(0.5)) : 0;
                const double time =
                    1e7 * std::exp(drift_ + levels[side] + dice_.normal(jitter_) + outlier);
                builds[side].trials.back().bursts.push_back({round, false, {std::llround(time)}});
            }
        }
    }

private:
    Dice dice_;
    double bias_;
    double jitter_;
    double drift_ = 0;
};

TEST(Coverage, TheIntervalHoldsTheTruthWithTheStoppingRuleIncluded) {
    constexpr int kRecordings = 10'000;
    int covered = 0;
    std::map<std::string, int> endings;
    for (int seed = 0; seed < kRecordings; ++seed) {
        const double truth = std::array{1.0, 1.02, 0.7}[seed % 3];
        NoisyMachine machine(seed);
        std::array<storage::Build, 2> builds;
        int count = kPilotTrials;
        for (int done = 1; done <= count; ++done) {
            machine.add_trial(builds, truth);
            if (done == kPilotTrials) {
                count = affordable_trials(planned_trials({&builds.front(), &builds.back()}, 0.01),
                                          5, 20);
            }
        }
        const Interval interval =
            estimate_paired(trial_log_ratios(builds[0], latency_of, builds[1], latency_of))
                .interval.value_or(Interval{0, 0});
        covered += interval.low <= truth && truth <= interval.high ? 1 : 0;
        const char* later = count == 32 ? "budget" : "rule";
        ++endings[count == kPilotTrials ? "pilot" : later];
    }
    std::cout << fmt::format(
        "covered {} of {}; ended by the pilot {}, the rule {}, the budget {}\n", covered,
        kRecordings, endings["pilot"], endings["rule"], endings["budget"]);
    EXPECT_GE(covered, 9400);
    EXPECT_LE(covered, 9700);
    EXPECT_GT(std::min({endings["pilot"], endings["rule"], endings["budget"]}), 1000);
}

}  // namespace
}  // namespace opscope::profiler

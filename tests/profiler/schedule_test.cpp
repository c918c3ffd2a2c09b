#include "profiler/recording/schedule.h"

#include "profiler/statistics/statistics.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

struct Spent {
    int trials = 0;
    double seconds = 0;
    double counted = 0;
};

// Where everything takes just what was expected.
Spent follow_schedule(const std::vector<BuildCosts>& builds, double budget, bool counts_first) {
    Spent spent;
    while (const auto shape =
               shape_trial(builds, {spent.trials, budget - spent.seconds, counts_first})) {
        double run = 0;
        for (const BuildCosts& build : builds) {
            spent.seconds += build.startup_seconds;
            run += build.run_seconds;
        }
        const double round = (shape->runs + (shape->warms_up ? 1 : 0)) * run;
        const double rounds = std::clamp<double>(2 * std::round(shape->seconds / round / 2),
                                                 shape->least_rounds, shape->most_rounds);
        spent.seconds += rounds * round;
        spent.counted += rounds * shape->runs * run;
        ++spent.trials;
    }
    return spent;
}

TEST(Schedule, KeepsToTheTimeUnlessEightTrialsCannotFit) {
    Dice dice(1);
    for (int attempt = 0; attempt < 500; ++attempt) {
        const BuildCosts costs{.startup_seconds = 0.02 * std::pow(2, dice.between(0, 7)),
                               .run_seconds = 1e-5 * std::pow(2, dice.between(0, 17)),
                               .operators = static_cast<size_t>(dice.between(0, 2000))};
        const std::vector builds(dice.between(1, 4), costs);
        const auto budget = static_cast<double>(dice.between(1, 60));
        const bool counts_first = dice.chance(0.5);
        const Spent spent = follow_schedule(builds, budget, counts_first);
        const double least = least_seconds(builds, {.may_count_first_runs = counts_first});
        EXPECT_GE(spent.trials, kLeastTrials);
        EXPECT_GE(spent.seconds, 0.999 * least);
        EXPECT_LE(spent.seconds, 1.15 * std::max(budget, least)) << attempt;
    }
}

TEST(Schedule, MostOfTheTimeIsCountedRuns) {
    for (const BuildCosts& costs :
         {BuildCosts{0.05, 0.003, 0, 60}, {0.15, 0.025, 0, 60}, {0.3, 0.1, 0, 200}}) {
        EXPECT_GT(follow_schedule({costs, costs}, 20, true).counted, 0.65 * 20)
            << costs.run_seconds;
    }
}

TEST(Schedule, ASecondInstanceThatIsDearIsLoadedInEveryOtherTrial) {
    const std::vector builds{BuildCosts{0.1, 0.02, 0, 60}, BuildCosts{1, 0.02, 1, 60}};
    for (int trial = 0; trial < kLeastTrials; ++trial) {
        const auto shape = shape_trial(builds, {trial, 10}).value_or(TrialShape{});
        EXPECT_EQ(shape.profiled_runs > 0, trial % 2 == 0);
    }
}

}  // namespace
}  // namespace opscope::profiler

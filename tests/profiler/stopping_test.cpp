// The stopping rule and the intervals that follow it, on simulated recordings.
#include "profiler/statistics/stopping.h"

#include <iostream>

#include "profiler/statistics/interference.h"
#include "profiler/statistics/rare_costs.h"
#include "profiler/statistics/timings.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

constexpr double kTolerance = 0.01;

bool holds(const Estimate& change, double truth) {
    return change.interval && change.interval->low <= truth && truth <= change.interval->high;
}

// Trials until the rule or a budget of 40 ends them.
template <typename Draw>
Estimate stopped_by_the_rule(const Draw& draw) {
    TrialLogs sample{.design = Design::Sequential};
    for (int trials = 1;; ++trials) {
        sample.logs.push_back(draw());
        if (is_look(trials)) {
            const Estimate change = estimate_paired(trimmed(sample));
            if (trials >= 40 || is_settled(change, kTolerance)) {
                return change;
            }
        }
    }
}

// The noise is given over the precision that the rule asks for, and spans the cases where eight
// trials suffice and where the budget runs out.
TEST(Coverage, HoldsWhereverTheRuleStops) {
    constexpr int kRecordings = 1500;
    Dice dice(3);
    int all = 0;
    int all_covered = 0;
    for (const double truth : {1.0, 1.0075, 1.01, 1.03, 2.0}) {
        const double precision = useful_precision(truth, kTolerance);
        std::cout << fmt::format("ratio {:.2f}:", truth);
        for (const double noise : {0.5, 1.0, 1.5, 2.0, 3.0}) {
            int covered = 0;
            int trials = 0;
            for (int recording = 0; recording < kRecordings; ++recording) {
                const Estimate change = stopped_by_the_rule(
                    [&] { return std::log(truth) + dice.normal(noise * precision); });
                covered += holds(change, truth) ? 1 : 0;
                trials += change.trials;
            }
            std::cout << fmt::format("  {:.1f}% after {} trials", 100.0 * covered / kRecordings,
                                     trials / kRecordings);
            EXPECT_GE(covered, 0.935 * kRecordings) << truth << " " << noise;  // 95%, less chance
            all += kRecordings;
            all_covered += covered;
        }
        std::cout << '\n';
    }
    EXPECT_GE(all_covered, 0.95 * all);
    EXPECT_LE(all_covered, 0.975 * all);
}

struct Troubles {
    double ratio = 1;
    double stall_chance = 0;    // in the candidate, of a run that takes 18 times as long
    double waiting_chance = 0;  // of a burst that another program interrupts
    int runs = 1;
};

// A machine whose speed wanders, with a bias in each instance.
class NoisyMachine {
public:
    NoisyMachine(uint64_t seed, Troubles troubles) : dice_(seed), troubles_(troubles) {
        for (storage::Build& build : builds) {
            build.figures[kSequentialFigure] = 1;
        }
    }

    void add_trials(int count) {
        for (int added = 0; added < count; ++added) {
            const std::array levels{dice_.normal(0.003),
                                    std::log(troubles_.ratio) + dice_.normal(0.003)};
            for (storage::Build& build : builds) {
                build.trials.push_back({.number = static_cast<int>(build.trials.size())});
            }
            for (int round = 0; round < 6; ++round) {
                const int64_t first = dice_.between(0, 1);
                for (const int64_t side : {first, 1 - first}) {
                    drift_ = 0.9 * drift_ + dice_.normal(0.003);
                    builds[side].trials.back().bursts.push_back(burst(round, side, levels[side]));
                }
            }
        }
    }

    [[nodiscard]] std::vector<bool> needs_more() const {
        return needs_more_trials(std::array{&builds.front(), &builds.back()}, kTolerance);
    }
    [[nodiscard]] Estimate median() const { return latency_change(builds[0], builds[1]); }
    [[nodiscard]] BuildPair pair() const { return {&builds.front(), &builds.back(), true}; }

    std::array<storage::Build, 2> builds;

private:
    storage::Burst burst(int round, int64_t side, double level) {
        storage::Burst made{.round = round};
        for (int run = 0; run < troubles_.runs; ++run) {
            const double stall = side == 1 && dice_.chance(troubles_.stall_chance) ? 18 : 1;
            const double tail = std::abs(dice_.normal(dice_.chance(0.03) ? 0.5 : 0.01));
            made.latency_ns.push_back(std::llround(1e7 * stall * std::exp(drift_ + level + tail)));
        }
        if (dice_.chance(troubles_.waiting_chance)) {
            made.waited_ns = dice_.between(3'000'000, 40'000'000);
            made.latency_ns.front() += made.waited_ns;
        }
        return made;
    }

    Dice dice_;
    Troubles troubles_;
    double drift_ = 0;
};

TEST(Coverage, HoldsOnAMachineThatDriftsAndIsInterrupted) {
    constexpr int kRecordings = 1500;
    int covered = 0;
    for (int seed = 0; seed < kRecordings; ++seed) {
        const double truth = std::array{1.0, 1.02, 0.7}[seed % 3];
        NoisyMachine machine(seed, {.ratio = truth, .waiting_chance = 0.2 * (seed % 2)});
        for (int trials = 1; trials <= 27; ++trials) {
            machine.add_trials(1);
            if (is_look(trials) && !machine.needs_more()[0]) {
                break;
            }
        }
        covered += holds(machine.median(), truth) ? 1 : 0;
    }
    EXPECT_NEAR(covered / double{kRecordings}, 0.96, 0.02);
}

TEST(Coverage, HoldsForTheMeanAndTheTail) {
    constexpr int kRecordings = 200;
    int means = 0;
    int tails = 0;
    for (int seed = 0; seed < kRecordings; ++seed) {
        NoisyMachine machine(seed, {.ratio = 1.2, .runs = 12});
        machine.add_trials(12);
        means += holds(machine.pair().mean(), 1.2) ? 1 : 0;
        tails += holds(machine.pair().p99(), 1.2) ? 1 : 0;
    }
    EXPECT_GE(means, 0.92 * kRecordings);
    EXPECT_GE(tails, 0.92 * kRecordings);
}

TEST(RareCosts, AStallInOneRunOfTenShowsInTheMeanAndTheTailAlone) {
    NoisyMachine machine(1, {.stall_chance = 0.1, .runs = 9});
    machine.add_trials(16);
    EXPECT_EQ(judge(machine.median(), kTolerance, true), Verdict::Same);
    EXPECT_TRUE(holds(machine.pair().mean(), 2.7));
    EXPECT_GT(machine.pair().mean().interval.value_or(Interval{}).low, 2);
    EXPECT_GT(machine.pair().p99().interval.value_or(Interval{}).low, 5);
}

TEST(RareCosts, TooFewRunsHaveNoTail) {
    NoisyMachine machine(1, {});
    machine.add_trials(16);
    EXPECT_FALSE(machine.pair().p99().ratio);
    machine.add_trials(1);
    EXPECT_TRUE(machine.pair().p99().ratio);
    EXPECT_FALSE(machine.pair().p99().interval);
}

TEST(Interference, RoundsThatWaitedAreLeftOutWhicheverBuildTheyHit) {
    NoisyMachine machine(2, {.waiting_chance = 0.4});
    machine.add_trials(24);
    const double error = machine.median().error;
    for (storage::Build& build : machine.builds) {
        for (storage::Trial& trial : build.trials) {
            for (storage::Burst& burst : trial.bursts) {
                burst.waited_ns = 0;
            }
        }
    }
    EXPECT_LT(error, 0.005);
    EXPECT_GT(machine.median().error, 4 * error);
}

TEST(Interference, AWaitBeforeTheMeasuredRunsIsNotTheirs) {
    const storage::Burst even{.latency_ns = {1000, 1000, 1000}, .waited_ns = 4000};
    EXPECT_EQ(waited_in_runs(even, /*request_ns=*/8000, /*warm_ups=*/1), 0);
    EXPECT_EQ(waited_in_runs(even, 9000, 1), 0);
    EXPECT_EQ(waited_in_runs(even, 5000, 1), 3000);

    storage::Burst stalled{.latency_ns = {1000, 5000, 1000}, .waited_ns = 4000};
    EXPECT_EQ(waited_in_runs(stalled, 8000, 1), 4000);
    EXPECT_EQ(waited_in_runs(stalled, 7000, 0), 4000);
    stalled.profiled = true;
    EXPECT_EQ(waited_in_runs(stalled, 28000, 1), 1000);
}

TEST(Stopping, OnlyTheBuildsOfAnUndecidedPairGoOn) {
    NoisyMachine close(3, {.ratio = 1.01});
    NoisyMachine far(4, {.ratio = 2});
    close.add_trials(8);
    far.add_trials(8);
    const std::array<const storage::Build*, 3> builds{&close.builds.front(), &far.builds.back(),
                                                      &close.builds.back()};
    EXPECT_THAT(needs_more_trials(builds, kTolerance), ElementsAre(true, false, true));
}

TEST(Stopping, TheEffortThatItAsksForUsuallyDecides) {
    Dice dice(5);
    int asked = 0;
    int decided = 0;
    for (int recording = 0; recording < 400; ++recording) {
        const auto record = [&, truth = 0.03 * (recording % 2)](double trials) {
            TrialLogs sample{std::vector<double>(static_cast<size_t>(trials)), Design::Sequential};
            std::ranges::generate(sample.logs, [&] { return truth + dice.normal(0.04); });
            Estimate change = estimate_paired(trimmed(sample));
            change.verdict = judge(change, kTolerance, true);
            return change;
        };
        if (const auto effort = effort_to_decide(record(10), kTolerance)) {
            ++asked;
            decided += record(10 * *effort).verdict != Verdict::Undecided ? 1 : 0;
        }
    }
    EXPECT_GT(asked, 200);
    EXPECT_GT(decided, 0.6 * asked);
}

}  // namespace
}  // namespace opscope::profiler

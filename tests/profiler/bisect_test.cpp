// The search for a slowdown, on revisions whose true times are known.
#include <cmath>
#include <set>

#include "profiler/bisect/search.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

using Kind = Slowdown::Kind;
using Found = std::vector<std::tuple<Kind, int, int>>;

struct Repository {
    std::map<int, double> slowdowns;  // by the revision that brings each
    std::set<int> broken;
    double noise = 0.005;  // of a trial
    int steps = 0;

    Found search(int count, uint64_t seed = 0) {
        Dice dice(seed);
        const auto change = [&](int before, int after, int trials) {
            double level = 0;
            for (const auto& [revision, share] : slowdowns) {
                level += revision > before && revision <= after ? std::log1p(share) : 0;
            }
            std::vector<double> logs(trials);
            std::ranges::generate(logs, [&] { return level + dice.normal(noise); });
            Estimate estimate = estimate_paired({logs});
            estimate.verdict = judge(estimate, 0.01, true);
            return estimate;
        };
        const StepMeasure measure =
            [&](const BisectStep& step) -> std::optional<std::vector<Estimate>> {
            if (broken.contains(step.middle.value_or(-1))) {
                return std::nullopt;
            }
            ++steps;
            const int trials = 8 << step.attempt;
            std::vector changes{change(step.before, step.after, trials)};
            if (step.middle) {
                changes.push_back(change(step.before, *step.middle, trials));
                changes.push_back(change(*step.middle, step.after, trials));
            }
            return changes;
        };
        Found found;
        for (const Slowdown& next : search_slowdowns(count, 0.03, measure).slowdowns) {
            found.emplace_back(next.kind, next.step.before, next.step.after);
        }
        return found;
    }
};

TEST(Bisect, FindsEveryPlaceInALogarithmOfSteps) {
    for (int count = 2; count <= 33; ++count) {
        for (int guilty = 1; guilty < count; ++guilty) {
            Repository repository{{{guilty, 0.05}}};
            EXPECT_EQ(repository.search(count, guilty),
                      (Found{{Kind::Regression, guilty - 1, guilty}}));
            EXPECT_LE(repository.steps, 2 + std::ceil(std::log2(count - 1)));
        }
    }
}

TEST(Bisect, FollowsBothHalves) {
    EXPECT_EQ((Repository{{{3, 0.05}, {4, 0.2}, {20, 0.024}, {29, 0.04}}, {}, 0.001}.search(32)),
              (Found{{Kind::Regression, 2, 3},
                     {Kind::Regression, 3, 4},
                     {Kind::Smaller, 19, 20},
                     {Kind::Regression, 28, 29}}));
}

TEST(Bisect, GoesAroundWhatDoesNotBuild) {
    EXPECT_EQ((Repository{{{20, 0.05}}, {14, 15, 16}}.search(32)),
              (Found{{Kind::Regression, 19, 20}}));
    EXPECT_EQ((Repository{{{20, 0.05}}, {19, 20}}.search(32)), (Found{{Kind::Regression, 18, 21}}));
}

TEST(Bisect, BlamesNoOneRevisionForManySmallSteps) {
    Repository repository{.noise = 0.001};
    for (int revision = 1; revision <= 10; ++revision) {
        repository.slowdowns[revision] = 0.005;
    }
    EXPECT_EQ(repository.search(11), (Found{{Kind::Spread, 0, 10}}));
    EXPECT_EQ(Repository{}.search(32), Found{});
    EXPECT_EQ((Repository{{{5, -0.2}}}.search(32)), Found{});
}

TEST(Bisect, MoreTimeMakesUpForNoise) {
    int right = 0;
    int blamed = 0;
    for (int seed = 0; seed < 200; ++seed) {
        const int guilty = 1 + seed % 31;
        Found found = Repository{{{guilty, 0.05}}, {}, 0.04}.search(32, seed);
        std::erase_if(found, [](const auto& next) { return std::get<0>(next) == Kind::Smaller; });
        right += found == Found{{Kind::Regression, guilty - 1, guilty}} ? 1 : 0;
        for (const auto& next : Repository{{}, {}, 0.04}.search(32, seed)) {
            blamed += std::get<0>(next) == Kind::Regression ? 1 : 0;
        }
    }
    EXPECT_GE(right, 180);
    EXPECT_LE(blamed, 2);
    EXPECT_EQ(std::get<0>(Repository{{}, {}, 1}.search(2, 1).at(0)), Kind::Undecided);
}

}  // namespace
}  // namespace opscope::profiler

// From profiles to a history's series and findings.
#include "profiler/history/history_words.h"
#include "profiler/history/measurements.h"
#include "storage/history/store.h"
#include "tests/profiler/simulated_history.h"
#include "tests/profiler/synthetic.h"

namespace opscope::profiler {
namespace {

using Entries = std::vector<storage::HistoryEntry>;
using Places = std::vector<std::pair<int, int>>;

Places places_of(const Trend& trend, Quantity quantity = Quantity::Time) {
    Places places;
    for (const Finding& finding : trend.findings) {
        if (finding.quantity == quantity) {
            places.emplace_back(finding.change.first, finding.change.last);
        }
    }
    return places;
}

Simulation calm(Pairing pairing, int commits, std::function<double(int)> level) {
    return {pairing, commits, std::move(level), 0.0003, 0.0003};
}

TEST(ChangeFinder, GivesTheLeastSquaresSizeAndItsError) {
    // Against one anchor, a step is the difference of two means: (5.1 + 4.9) / 2 - (1 + 0 - 1)
    // / 30.
    std::vector<Observation> pinned;
    for (const double value : {0.1, 0.0, -0.1, 5.1, 4.9}) {
        pinned.push_back({static_cast<int>(pinned.size()) + 1, 0, 0, 0, 70 + value, 0.2});
    }
    const Change step = ChangeFinder(pinned, 5, {0.05, 1}).find().at(0);
    EXPECT_EQ(std::pair(step.first, step.last), std::pair(4, 4));
    EXPECT_NEAR(step.size, 5, 1e-9);
    EXPECT_NEAR(step.error, 0.2 * std::sqrt(1.0 / 3 + 1.0 / 2), 1e-9);

    // In a chain, a drift is the sum of its links.
    std::vector<Observation> chain;
    for (const double value : {0.2, 0.4, 0.6, 0.6, 0.4, 0.2}) {
        const auto base = static_cast<int>(chain.size());
        chain.push_back({base + 1, base, -1, 0, value, 0.2});
    }
    const Change drift = ChangeFinder(chain, 6, {0.05, 1}).measure(std::array{Change{2, 5}})[0];
    EXPECT_NEAR(drift.size, 2, 1e-9);
    EXPECT_NEAR(drift.error, 0.4, 1e-9);
}

TEST(History, TellsStepsThatLieCloseFromADrift) {
    for (const Pairing pairing : {Pairing::Parent, Pairing::Pinned}) {
        const auto level = [](int c) {
            return (c >= 10 ? 0.05 : 0) + (c >= 12 ? 0.05 : 0) - (c >= 40 ? 0.1 : 0);
        };
        const HistoryReport report =
            analyze_history(simulated_history(calm(pairing, 60, level), 1), {});
        EXPECT_EQ(places_of(report.trends.at(0)), (Places{{10, 10}, {12, 12}, {40, 40}}));
        EXPECT_EQ(history_headline(report), "2 regressions, and 1 other change, in 60 commits.");
        EXPECT_TRUE(has_recent_regression(report, 49));
        EXPECT_FALSE(has_recent_regression(report, 48));
    }
}

TEST(History, ARegressionThatIsRevertedAndReturnsIsThreeSteps) {
    for (const Pairing pairing : {Pairing::Parent, Pairing::Pinned}) {
        for (int seed = 0; seed < 10; ++seed) {
            const auto level = [](int c) { return c == 10 || c >= 12 ? 0.05 : 0; };
            const HistoryReport report =
                analyze_history(simulated_history(calm(pairing, 20, level), seed), {});
            ASSERT_EQ(places_of(report.trends.at(0)), (Places{{10, 10}, {11, 11}, {12, 12}}));
            for (const Finding& finding : report.trends[0].findings) {
                // Each simulated machine sees a size within a fifth of the true one.
                EXPECT_NEAR(finding.change.size, finding.change.first == 11 ? -0.05 : 0.05,
                            0.05 / 5 + 4 * finding.change.error);
            }
        }
    }
}

TEST(History, AddsUpStepsThatEachPassAGate) {
    const auto level = [](int commit) { return std::min(commit / 5, 10) * std::log(1.005); };
    const HistoryReport report =
        analyze_history(simulated_history(calm(Pairing::Parent, 60, level), 2), {});
    ASSERT_EQ(places_of(report.trends.at(0)), (Places{{5, 50}}));
    const Finding& drift = report.trends[0].findings[0];
    EXPECT_NEAR(std::exp(drift.change.size), std::pow(1.005, 10), 0.01);
    EXPECT_EQ(drift.operators.at(0).name, "op2");
}

TEST(History, NoFindingIsLargerThanAllThatHappened) {
    for (int seed = 0; seed < 60; ++seed) {
        Dice dice(seed);
        std::vector<double> levels{0};
        double all = 0;
        while (levels.size() <= 30) {
            const double creep = dice.chance(0.7) ? 0.005 : 0;
            const double step = dice.chance(0.1) ? dice.normal(0.05) : creep;
            levels.push_back(levels.back() + step);
            all += std::abs(step);
        }
        const auto level = [&](int commit) { return levels[commit]; };
        const Entries entries =
            simulated_history(calm(static_cast<Pairing>(seed % 2), 30, level), seed);
        const HistoryReport report =
            analyze_history(entries, {.tolerance = 0.01 * (1 + seed % 30)});
        for (const Finding& finding : report.trends.at(0).findings) {
            EXPECT_LE(std::abs(finding.change.size), 1.25 * all) << seed;
        }
    }
}

TEST(History, AMachineThatSeesAnotherRatioIsNoRegression) {
    for (int seed = 0; seed < 5; ++seed) {
        const auto level = [](int commit) { return commit >= 20 ? 0.3 : 0; };
        const HistoryReport report =
            analyze_history(simulated_history({Pairing::Pinned, 80, level}, seed), {});
        EXPECT_EQ(places_of(report.trends.at(0)), (Places{{20, 20}}));
    }
}

TEST(History, UnpairedTimesKeepTheirMachinesApart) {
    const auto level = [](int commit) { return commit >= 100 ? 0.4 : 0; };
    const HistoryReport report =
        analyze_history(simulated_history({Pairing::Unpaired, 200, level}, 3), {});
    ASSERT_EQ(report.trends.size(), 5);
    for (const Trend& trend : report.trends) {
        const Series& series = trend.series;
        EXPECT_THAT(series_notes(series)[0], HasSubstr("unpaired"));
        ASSERT_EQ(places_of(trend).size(), 1) << series.title;
        const int place = places_of(trend)[0].first;
        EXPECT_LT(std::stoi(series.commits[place - 1].substr(1)), 100);
        EXPECT_GE(std::stoi(series.commits[place].substr(1)), 100);
        EXPECT_EQ(place_words(series, {place, place}).ends_with("before it"),
                  series.unmeasured[place] > 0);
    }
}

TEST(History, FindsWhatTheTotalHides) {
    Entries entries = simulated_history(calm(Pairing::Parent, 30, [](int) { return 0.0; }), 4);
    for (storage::HistoryEntry& entry : entries) {
        std::vector<storage::Reading>& readings = entry.measurements[0].readings;
        readings[1].candidate *= entry.id == 5 ? 1.2 : 1;
        readings[2].candidate *= entry.id == 10 ? 1.2 : 1;
        readings[3].candidate *= entry.id == 10 ? 0.8 : 1;
        readings.insert(readings.begin() + 2,
                        {{"score", "top1", "", 0.8, entry.id == 15 ? 0.77 : 0.8, 0.003},
                         {"sqnr", "", "", 30, entry.id == 20 ? 24.0 : 30.0},
                         {"outputs", "", "", 0, entry.id == 25 ? 0.1 : 1e-6}});
    }
    const HistoryReport report = analyze_history(entries, {});
    std::vector<std::string> lines;
    std::ranges::transform(findings_table(report.trends.at(0)).rows, std::back_inserter(lines),
                           [](const Cells& row) { return row[0] + " " + row[2]; });
    EXPECT_THAT(lines, ElementsAre("commit of", "c5 peak memory", "c10 operators", "c15 top-1",
                                   "c20 SQNR against f32", "c25 outputs"));
    EXPECT_THAT(culprit_words(report.trends[0].findings[1]),
                AllOf(HasSubstr("1.20×"), HasSubstr("0.80×")));
    EXPECT_EQ(history_headline(report), "4 regressions, and 1 other change, in 30 commits.");
}

TEST(History, ParentsOrderWhatJobsAddOutOfTurn) {
    Entries entries =
        simulated_history(calm(Pairing::Parent, 40, [](int c) { return c >= 17 ? 0.05 : 0; }), 5);
    for (storage::HistoryEntry& entry : entries) {
        entry.parent = commit_name(static_cast<int>(entry.id) - 1);
    }
    std::ranges::shuffle(entries, Dice(0).engine());
    const HistoryReport report = analyze_history(entries, {});
    EXPECT_EQ(report.commits.front() + " " + report.commits.back(), "c1 c40");
    EXPECT_EQ(places_of(report.trends.at(0)), (Places{{17, 17}}));
    EXPECT_EQ(report.trends[0].series.missing_links, 0);
    EXPECT_THAT(
        commits_in_order(Entries{{.commit = "a", .parent = "b"}, {.commit = "b", .parent = "a"}}),
        ElementsAre("b", "a"));
}

TEST(History, ANewReferenceAndAMissingCommitAreNoChange) {
    Entries entries = simulated_history(calm(Pairing::Pinned, 40, [](int) { return 0.0; }), 6);
    for (storage::HistoryEntry& entry : entries) {
        entry.reference = entry.id < 20 ? "v1" : "v2";
        *entry.measurements[0].readings[0].baseline *= entry.id < 20 ? 0.5 : 0.9;
    }
    EXPECT_EQ(history_headline(analyze_history(entries, {})), "No regression in 40 commits.");
    EXPECT_EQ(history_headline(analyze_history(entries, {.last = 5})),
              "No regression in the last 5 commits of 40.");

    entries = simulated_history(calm(Pairing::Parent, 20, [](int) { return 0.0; }), 7);
    entries.erase(entries.begin() + 9);
    EXPECT_THAT(series_notes(analyze_history(entries, {}).trends.at(0).series).back(),
                HasSubstr("lacks the baseline of 1 commit"));
}

class HistoryOfProfiles : public testing::Test {
protected:
    // Each build is a model's hash, a thread count, and the time of its second operator.
    using Builds = std::vector<std::tuple<std::string, int, double>>;

    void add(const std::string& commit, const std::string& model, const Builds& builds) {
        storage::Case model_case{
            .id = 1, .model = model, .conditions = std::vector<storage::Conditions>(8)};
        for (const auto& [hash, threads, ns] : builds) {
            storage::Build build =
                chain_build(std::to_string(model_case.builds.size()), {"a", "b"});
            build.model_hash = hash;
            build.options = {{"threads", std::to_string(threads)}, {"model", hash}};
            add_trials(build, {1e6, ns}, 8, 0.001, ++seed_);
            model_case.builds.push_back(build);
        }
        const fs::path path = folder_.path() / std::to_string(seed_);
        write_profile(path, {.complete = true, .cases = {model_case}});
        std::vector<std::string> warnings;
        add_profile({folder_.path() / "h", path, {.commit = commit}}, warnings);
        EXPECT_THAT(warnings, testing::IsEmpty());
    }

    HistoryReport report() {
        return analyze_history(storage::read_history(folder_.path() / "h"), {});
    }

private:
    TemporaryFolder folder_;
    uint64_t seed_ = 0;
};

TEST_F(HistoryOfProfiles, TheHashesTellAParentFromAPinnedBaseline) {
    // The files' names change with every commit, and from the fourth on the baseline stays.
    const std::vector<double> ns{1e6, 1e6, 1.2e6, 1.2e6, 1.2e6, 1.5e6, 1.5e6, 1.5e6};
    for (int commit = 1; commit < 8; ++commit) {
        const int base = commit < 4 ? commit - 1 : 1;
        add(commit_name(commit), commit_name(base) + ".onnx",
            {{commit_name(base), 1, ns[base]}, {commit_name(commit), 1, ns[commit]}});
    }
    const HistoryReport whole = report();
    ASSERT_EQ(whole.trends.size(), 1);
    const Trend& trend = whole.trends[0];
    ASSERT_EQ(places_of(trend), (Places{{2, 2}, {5, 5}}));
    EXPECT_NEAR(std::exp(trend.findings[1].change.size), 2.5 / 2.2, 0.003);
    EXPECT_NEAR(std::exp(*trend.courses[0].levels.back()), 1.25, 0.003);
    ASSERT_EQ(trend.findings[1].operators.size(), 1);
    EXPECT_NEAR(trend.findings[1].operators[0].before_ms, 1.2, 0.005);
    EXPECT_NEAR(trend.findings[1].operators[0].change_ms, 0.3, 0.005);
}

TEST_F(HistoryOfProfiles, BuildsPairUpByTheirKeys) {
    add("x", "m", {{"old", 1, 1e6}, {"old", 2, 5e5}, {"new", 1, 1e6}, {"new", 2, 8e5}});
    const HistoryReport whole = report();
    ASSERT_EQ(whole.trends.size(), 2);
    EXPECT_EQ(whole.trends[1].series.title, "m, threads=2");
    EXPECT_EQ(places_of(whole.trends[0]), Places{});
    EXPECT_EQ(places_of(whole.trends[1]), (Places{{1, 1}}));
}

TEST_F(HistoryOfProfiles, OtherKeysOnTheSameModelAreNoParent) {
    for (int commit = 1; commit <= 6; ++commit) {
        add(commit_name(commit), "m",
            {{commit_name(commit), 2, 1e6}, {commit_name(commit), 1, commit < 4 ? 2e6 : 3e6}});
    }
    EXPECT_EQ(places_of(report().trends.at(0)), (Places{{4, 4}}));
}

}  // namespace
}  // namespace opscope::profiler

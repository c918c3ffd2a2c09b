#include "profiler/analysis/comparison.h"

#include "common/text.h"
#include "profiler/analysis/bulk_error.h"
#include "profiler/analysis/counterparts.h"
#include "profiler/analysis/error.h"
#include "profiler/report/gates.h"
#include "profiler/report/wording.h"
#include "tests/profiler/synthetic.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

using storage::Build;
using testing::FieldsAre;
using Ids = std::vector<int>;

storage::Case timed_pair(const std::vector<double>& before, const std::vector<double>& after,
                         double noise, uint64_t seed = 0) {
    std::vector<std::string> names;
    names.reserve(before.size());
    while (names.size() < before.size()) {
        names.push_back(fmt::format("op{}", names.size()));
    }
    storage::Case result{.builds = {chain_build("old", names), chain_build("new", names)}};
    add_trials(result.builds[0], before, 12, noise, 2 * seed);
    add_trials(result.builds[1], after, 12, noise, 2 * seed + 1);
    return result;
}

Comparison compared(const storage::Case& pair) {
    return compare({&pair, &pair.builds.front(), "old"}, {&pair, &pair.builds.back(), "new"}, 0.01);
}

TEST(Comparison, FindsThePlantedChangeAndItsRowsAddUp) {
    const storage::Case pair = timed_pair({1e6, 2e6, 1e6}, {1e6, 3e6, 0.9e6}, 0.002);
    const Comparison result = compared(pair);
    ASSERT_EQ(result.rows.size(), 3);
    EXPECT_EQ(result.rows[0].name, "op1");
    EXPECT_NEAR(result.rows[0].change_ms(), 1, 0.01);
    EXPECT_EQ(result.rows[0].change.verdict, Verdict::Slower);
    EXPECT_EQ(result.rows[1].change.verdict, Verdict::Faster);
    EXPECT_EQ(result.rows[2].change.verdict, Verdict::Same);
    EXPECT_NEAR(result.total.ratio.value_or(0), 4.9 / 4, 0.002);
    double sum = result.remainder_ms.value_or(NAN);
    for (const OperatorRow& row : result.rows) {
        sum += row.change_ms();
    }
    EXPECT_NEAR(
        sum,
        (result.total.ratio.value_or(0) - 1) * summarize(pair, pair.builds[0]).p50_ms.value_or(0),
        1e-12);
}

TEST(Comparison, ManyEqualOperatorsRarelyRaiseAnyFlag) {
    int flagged = 0;
    for (int seed = 0; seed < 100; ++seed) {
        const storage::Case pair =
            timed_pair(std::vector(30, 1e6), std::vector(30, 1e6), 0.1, seed);
        flagged += std::ranges::any_of(
                       compared(pair).rows,
                       [](const OperatorRow& row) { return is_change(row.change.verdict); })
                       ? 1
                       : 0;
    }
    EXPECT_LE(flagged, 10);  // uncorrected, about 79 would
}

TEST(Comparison, AChangeOfOneClockTickIsNoVerdict) {
    EXPECT_EQ(compared(timed_pair({20}, {30}, 0)).rows[0].change.verdict, Verdict::Undecided);
}

TEST(Comparison, AnotherRuntimesProfilerMayCauseAChangeOfTwoMicroseconds) {
    storage::Case pair = timed_pair({2000}, {4000}, 0);
    EXPECT_EQ(compared(pair).rows[0].change.verdict, Verdict::Slower);
    pair.builds[1].options["runtime"] = "onnxruntime";
    EXPECT_EQ(compared(pair).rows[0].change.verdict, Verdict::Undecided);
}

TEST(Comparison, SaysWhatShareOfTheTimeAKeyCanAffect) {
    storage::Case pair = timed_pair({1e6, 3e6}, {1e6, 3e6}, 0);
    pair.builds[0].options = {{"index", "32"}};
    pair.builds[1].options = {{"index", "64"}};
    pair.builds[1].operators[0].keys = {"index"};
    EXPECT_THAT(comparison_notes(compared(pair)),
                ElementsAre(HasSubstr("Mean: same"), HasSubstr("index can affect 25.0%"),
                            HasSubstr("The largest tensor, op0 (2x8)")));
}

TEST(Comparison, SeparateRecordingsAreUnpaired) {
    const storage::Case first = timed_pair({1e6}, {1e6}, 0.01, 1);
    const storage::Case second = timed_pair({2e6}, {2e6}, 0.01, 2);
    const Comparison result =
        compare({&first, first.builds.data(), "a"}, {&second, second.builds.data(), "b"}, 0.01);
    EXPECT_FALSE(result.paired);
    EXPECT_THAT(verdict_sentence(result), AllOf(HasSubstr("slower than a"), HasSubstr("Unpaired")));
}

TEST(Summary, PercentilesNeedEnoughRuns) {
    const storage::Case pair = timed_pair({4e6}, {4e6}, 0);
    const Summary summary = summarize(pair, pair.builds[0]);
    EXPECT_EQ(summary.runs, 24);
    EXPECT_EQ(summary.p90_ms, 4);
    EXPECT_EQ(summary.p99_ms, std::nullopt);
    EXPECT_EQ(summary.samples_per_s, 250);
    EXPECT_EQ(summary.profiling_overhead, 1);
}

TEST(Matching, ManyOperatorsLineUpWithMany) {
    const Build unfused = chain_build("a", {"conv", "norm", "relu", "pool"});
    Build fused = unfused;
    fused.operators = {{.type = "Quantize", .conversion = true, .nodes = {0, 1, 2}},
                       {.type = "QConv", .nodes = {0, 1, 2}},
                       {.nodes = {3}}};
    EXPECT_THAT(match_operators(unfused, fused),
                ElementsAre(FieldsAre(Ids{0, 1, 2}, Ids{0, 1}, MatchRule::Source),
                            FieldsAre(Ids{3}, Ids{2}, MatchRule::Source)));
    EXPECT_THAT(match_operators(fused, fused),
                ElementsAre(FieldsAre(Ids{0}, Ids{0}, MatchRule::Source),
                            FieldsAre(Ids{1}, Ids{1}, MatchRule::Source),
                            FieldsAre(Ids{2}, Ids{2}, MatchRule::Source)));
}

TEST(Matching, AcrossModelsByNameThenTensorThenPosition) {
    Build before = chain_build("a", {"kept", "old name", "twin", "twin", "gone"});
    Build after = chain_build("b", {"new", "twin", "twin", "new name", "kept"});
    after.model_hash = "another";
    before.nodes[1].tensors = after.nodes[3].tensors = {"weights"};
    before.nodes[4].type = "Relu";
    after.nodes[0].shape = {7};
    EXPECT_THAT(match_operators(before, after),
                ElementsAre(FieldsAre(Ids{0}, Ids{4}, MatchRule::Name),
                            FieldsAre(Ids{1}, Ids{3}, MatchRule::Tensor),
                            FieldsAre(Ids{2}, Ids{1}, MatchRule::Position),
                            FieldsAre(Ids{3}, Ids{2}, MatchRule::Position),
                            FieldsAre(Ids{4}, Ids{}, MatchRule::None),
                            FieldsAre(Ids{}, Ids{0}, MatchRule::None)));
}

TEST(Accuracy, FiguresFollowTheirDefinitions) {
    const storage::OutputError error = measure_error(std::array{3.0, 4.0}, std::array{3.0, 4.5});
    EXPECT_DOUBLE_EQ(error.sqnr_db.value_or(0), 20);
    EXPECT_DOUBLE_EQ(error.cosine.value_or(0), 27 / (5 * std::sqrt(29.25)));
    EXPECT_EQ(error.max_abs, 0.5);
    const std::array<double, 3> odd{1, NAN, INFINITY};
    EXPECT_THAT(measure_error(odd, odd),
                FieldsAre("", std::nullopt, 1.0, std::nullopt, std::nullopt, 2, 2));
    EXPECT_EQ(measure_error(std::array{1.0, 2.0, 3.0}, odd),
              (storage::OutputError{.not_finite = 2}));
}

std::optional<double> bulk_sqnr(const std::vector<double>& reference,
                                const std::vector<double>& values) {
    BulkError bulk;
    bulk.add(reference, values);
    return bulk.sqnr_db();
}

TEST(Accuracy, TheBulkLeavesOutMasksAndOutliersOfAnyNumberAndSize) {
    Dice dice(3);
    for (int turn = 0; turn < 500; ++turn) {
        const double scale = std::pow(10, dice.between(-2, 1));
        std::vector<double> reference(dice.between(30, 300));
        std::ranges::generate(reference, [&] { return dice.normal(scale); });
        std::vector<double> values = reference;
        for (double& value : values) {
            value += dice.normal(scale / 10);
        }
        ASSERT_EQ(bulk_sqnr(reference, values), std::nullopt) << turn;
        const double expected = measure_error(reference, values).sqnr_db.value_or(0);
        const bool masks = turn % 2 == 0;
        const double huge =
            masks ? std::array{-1e4, -65504.0, -1e9, -3.4e38}[turn / 2 % 4] : 500 * scale;
        const size_t count = dice.between(1, masks ? 3000 : 5);
        reference.insert(reference.end(), count, huge);
        values.insert(values.end(), count, huge);
        ASSERT_NEAR(bulk_sqnr(reference, values).value_or(NAN), expected, 1e-9) << turn;
    }
}

TEST(Accuracy, NeitherAConfidentClassNorThePeakOfASpectrumIsHuge) {
    for (const auto& [peak, rest] : {std::pair{0.999, 1e-5}, {512.0, 1e-5}}) {
        std::vector reference(100, rest);
        std::vector values(100, 2 * rest);
        reference[7] = values[7] = peak;
        EXPECT_EQ(bulk_sqnr(reference, values), std::nullopt) << peak;
    }
}

TEST(Gates, ChanceAloneRarelyFailsOneOverManyCases) {
    int failed = 0;
    int uncorrected = 0;
    for (uint64_t seed = 0; seed < 40; ++seed) {
        std::vector<OpenProfile> files(1);
        files[0].profile.complete = true;
        for (uint64_t id = 0; id < 200; ++id) {
            files[0].profile.cases.push_back(timed_pair({1e6}, {1.03e6}, 0.05, seed * 200 + id));
        }
        Report report = make_report(files, {});
        failed += check_gates(report, {.slower = 0.03}).status == GateStatus::Failed ? 1 : 0;
        uncorrected +=
            std::ranges::any_of(
                report.cases,
                [](const CaseReport& entry) {
                    return entry.comparisons[0].total.interval.value_or(Interval{}).low > 1.03;
                })
                ? 1
                : 0;
        files[0].profile.cases[99] = timed_pair({1e6}, {1.5e6}, 0.05, seed);
        EXPECT_EQ(check_gates(make_report(files, {}), {.slower = 0.03}).status, GateStatus::Failed);
    }
    EXPECT_LE(failed, 3);
    EXPECT_GE(uncorrected, 30);
}

storage::Profile profile_of_models(const std::vector<std::pair<std::string, std::string>>& models) {
    storage::Profile profile;
    for (const auto& [name, hash] : models) {
        profile.cases.push_back({.model = name, .builds = {{.model_hash = hash}}});
    }
    return profile;
}

TEST(Counterparts, AModelMeetsItselfOrNothing) {
    const auto places = [](const storage::Profile& first, const storage::Profile& second) {
        Ids found;
        for (const storage::Case* other : counterparts(first, second)) {
            found.push_back(other == nullptr ? -1 : static_cast<int>(other - second.cases.data()));
        }
        return found;
    };
    const storage::Profile named = profile_of_models({{"base/m", "1"}, {"large/m", "2"}});
    EXPECT_EQ(places(named, profile_of_models({{"large/m", "3"}, {"base/m", "4"}})), (Ids{1, 0}));
    EXPECT_EQ(places(named, profile_of_models({{"m", "2"}})), (Ids{-1, 0}));
    EXPECT_EQ(places(named, profile_of_models({{"m", "3"}})), (Ids{-1, -1}));
    EXPECT_EQ(places(named, profile_of_models({{"base/m", "1"}, {"tiny/m", "3"}})), (Ids{0, -1}));
    const storage::Profile alike = profile_of_models({{"m", "1"}, {"m", "2"}});
    EXPECT_EQ(places(alike, profile_of_models({{"m", "3"}, {"m", "1"}})), (Ids{1, 0}));
    EXPECT_EQ(places(alike, profile_of_models({{"m", "3"}, {"m", "4"}})), (Ids{-1, -1}));
}

TEST(Wording, PeopleReadWordsAndNeverASign) {
    EXPECT_EQ(change_words({1.23, Interval{1.2, 1.26}, 0, 8, Verdict::Slower}),
              "1.23× slower (1.20–1.26)");
    EXPECT_EQ(change_words({0.5, Interval{0.4, 0.625}, 0, 8, Verdict::Faster}),
              "2.00× faster (1.60–2.50)");
    EXPECT_EQ(change_words({1, Interval{0.996, 1.004}, 0, 8, Verdict::Same}),
              "same (0.996–1.004× the time)");
    EXPECT_EQ(time_change_words(-0.0404), "40.4 µs less");
    EXPECT_EQ(time_words(999.7), "1.00 s");
    EXPECT_EQ(stage_words("trial 9", 11.2), "trial 9, at most 12 s left");
    EXPECT_EQ(stage_words("step 2", INFINITY), "step 2");
    EXPECT_EQ(bytes_words(3 << 19), "1.5 MiB");
    EXPECT_EQ(share_words(0.0001234), "0.0123%");
    EXPECT_EQ(share_words(0.9999), "100%");
    EXPECT_EQ(share_words(9.999), "1000%");
}

TEST(Comparison, AJoinedOperatorHasItsLastErrorAndTheMostThatALayerAdds) {
    storage::Case pair = timed_pair({1}, {1}, 0);
    pair.builds[1].operators[0].outputs = {{"y"}, {"extra"}};
    pair.builds[1].tensor_errors["old"] = {{0, {"a", 52}, 55, 60},
                                           {0, {"b", 49}, 50, 52},
                                           {0, {"y", 47}, 53, 49},
                                           {0, {"extra", 9}, 9, 9}};
    EXPECT_EQ(compared(pair).rows.at(0).error, (storage::TensorError{0, {"y", 47}, 50, 60}));
}

}  // namespace
}  // namespace opscope::profiler

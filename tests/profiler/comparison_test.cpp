#include "profiler/analysis/comparison.h"

#include "common/text.h"
#include "profiler/analysis/error.h"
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
                ElementsAre(HasSubstr("index can affect 25.0%"),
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
    EXPECT_THAT(measure_error(odd, odd), FieldsAre("", std::nullopt, 1.0, 0.0));
    EXPECT_EQ(measure_error(std::array{1.0, 2.0, 3.0}, odd).max_abs, std::nullopt);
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
    EXPECT_EQ(bytes_words(3 << 19), "1.5 MiB");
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

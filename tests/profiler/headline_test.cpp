// What a report puts first, and how it shortens names.
#include "profiler/analysis/headline.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "common/text.h"
#include "profiler/report/report.h"
#include "profiler/report/short_names.h"
#include "tests/profiler/synthetic.h"

namespace opscope::profiler {
namespace {

// A build for each list of times, of operators with these names.
std::vector<OpenProfile> timed_builds(const std::vector<std::string>& names,
                                      const std::vector<std::vector<double>>& times) {
    storage::Case model_case;
    for (const std::vector<double>& ns : times) {
        storage::Build build = chain_build(std::to_string(model_case.builds.size()), names);
        add_trials(build, ns, 8, 0.001, model_case.builds.size());
        model_case.builds.push_back(std::move(build));
    }
    return {{"p", {.complete = true, .cases = {model_case}}}};
}

TEST(Headline, ASlowdownLeadsUnlessASpeedUpIsFarLarger) {
    const auto leader = [](double slower) {
        const auto files = timed_builds({"a"}, {{1e6}, {1e6}, {5e5}, {slower}});
        const Report report = make_report(files, {});
        return lead_of(report)->candidate.label;
    };
    EXPECT_EQ(leader(1.3e6), "3");
    EXPECT_EQ(leader(1.03e6), "2");
}

TEST(Headline, AChangeOfAFewHundredNanosecondsIsNoFindingInALongRun) {
    const auto small_row_is_finding = [](double other_ns) {
        const auto files = timed_builds({"small", "other"}, {{300, other_ns}, {700, other_ns}});
        const Report report = make_report(files, {});
        const Comparison& comparison = *lead_of(report);
        const OperatorRow& row = *std::ranges::find(comparison.rows, "small", &OperatorRow::name);
        EXPECT_EQ(row.change.verdict, Verdict::Slower);
        return is_finding(comparison, row);
    };
    EXPECT_FALSE(small_row_is_finding(1e6));
    EXPECT_TRUE(small_row_is_finding(2e3));
}

TEST(Headline, RowsArePooledOnlyWhereTheChangeIsSpread) {
    std::vector<std::string> names;
    for (int layer = 0; layer < 12; ++layer) {
        names.push_back(fmt::format("/layer.{}/query/MatMul", layer));
        names.push_back(fmt::format("/layer.{}/output/MatMul", layer));
    }
    const std::vector<double> usual(names.size(), 1e5);
    std::vector<double> one = usual;
    std::vector<double> each = usual;
    one[5] *= 2;
    for (size_t op = 1; op < each.size(); op += 2) {
        each[op] *= 2;
    }
    const auto files = timed_builds(names, {usual, one, each});
    const std::vector<Comparison> comparisons = make_report(files, {}).cases[0].comparisons;
    EXPECT_EQ(leading_rows(comparisons[0], {}).rows[0].name, "/layer.2/output/MatMul");
    EXPECT_EQ(leading_rows(comparisons[1], {}).rows[0].name, "layer.*/output");
    EXPECT_EQ(leading_rows(comparisons[1], Breakdown::Node).count, 5U);
}

TEST(ShortNames, KeepWhatDiffers) {
    EXPECT_THAT(
        short_names({"/model/encoder/layer.0/intermediate/dense/MatMul",
                     "/model/encoder/layer.11/intermediate/dense/MatMul", "short"},
                    26),
        testing::ElementsAre("/…layer.0/…dense/MatMul", "/…layer.11/…dense/MatMul", "short"));
}

TEST(ShortNames, FitAndStayDistinct) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
    const std::vector<std::string> words{"encoder", "层", "self_attn", "dense",
                                         std::string(40, 'x')};
    for (int trial = 0; trial < 300; ++trial) {
        std::vector<std::string> parts(4 + random() % 8);
        std::ranges::generate(parts, [&] { return words[random() % words.size()]; });
        const size_t varied = random() % parts.size();
        std::vector<std::string> names;
        for (int number = 0; number < 6; ++number) {
            parts[varied] = fmt::format("layer.{}", number * 7);
            names.push_back(join(parts, "/"));
        }
        for (const size_t width : {2, 5, 12, 30}) {
            const std::vector<std::string> shown = short_names(names, width);
            for (const std::string& name : shown) {
                ASSERT_LE(from_utf8(name).size(), width) << name;
            }
            if (width >= 12) {
                ASSERT_EQ(std::set(shown.begin(), shown.end()).size(), names.size()) << shown[0];
            }
        }
    }
}

}  // namespace
}  // namespace opscope::profiler

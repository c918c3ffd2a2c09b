// How often a history raises a false alarm, and how surely it finds a true change.
// With OPSCOPE_SLOW set, each figure rests on 1,000 histories.
#include <fmt/format.h>

#include "common/environment.h"
#include "profiler/history/trends.h"
#include "tests/profiler/simulated_history.h"

namespace opscope::profiler {
namespace {

int history_count() {
    return environment("OPSCOPE_SLOW").empty() ? 20 : 1000;
}

// With few histories, the bounds leave room for chance.
double chance_room() {
    return environment("OPSCOPE_SLOW").empty() ? 0.15 : 0;
}

double share_of_histories(const std::string& what, const std::function<bool(int seed)>& holds) {
    int count = 0;
    for (int seed = 0; seed < history_count(); ++seed) {
        count += holds(seed) ? 1 : 0;
    }
    fmt::print("{}: {} of {}\n", what, count, history_count());
    return static_cast<double>(count) / history_count();
}

std::vector<Finding> findings_after(std::vector<storage::HistoryEntry> entries, int commits) {
    entries.resize(commits);
    std::vector<Finding> all;
    for (const Trend& trend : analyze_history(std::move(entries), {}).trends) {
        all.insert(all.end(), trend.findings.begin(), trend.findings.end());
    }
    return all;
}

class Alarms : public testing::TestWithParam<Pairing> {};
class PairedAlarms : public Alarms {};

// A user looks as the history grows, and any look may raise one.
TEST_P(Alarms, AreRareWithoutAChange) {
    const int stride = environment("OPSCOPE_LOOK_AT_EVERY_COMMIT").empty() ? 50 : 1;
    for (const double hidden : {0.0, 1.0}) {
        const double rate = share_of_histories(
            fmt::format("any alarm, with a hidden bias of {}", hidden), [&](int seed) {
                const auto entries =
                    simulated_history({.pairing = GetParam(), .hidden = hidden}, seed);
                for (int commits = stride; commits <= 200; commits += stride) {
                    if (!findings_after(entries, commits).empty()) {
                        return true;
                    }
                }
                return false;
            });
        EXPECT_LE(rate, kFalseAlarms + chance_room());
    }
}

TEST_P(PairedAlarms, PlaceAStepOfTwoPercentAndNameItsOperator) {
    const double rate = share_of_histories("placed and named", [&](int seed) {
        const int place = 10 + seed * 37 % 190;
        const auto level = [&](int commit) { return commit >= place ? std::log(1.02) : 0; };
        return std::ranges::any_of(
            findings_after(simulated_history({GetParam(), 200, level}, 5000 + seed), 200),
            [&](const Finding& found) {
                return found.quantity == Quantity::Time && found.is_worse &&
                       std::abs(found.change.first - place) <= 1 &&
                       std::abs(found.change.last - place) <= 1 && !found.operators.empty() &&
                       found.operators[0].name == "op2";
            });
    });
    EXPECT_GE(rate, 0.9 - chance_room());
}

// Without operators it stands for a drift that is spread over all of them, which is the harder one.
TEST_P(PairedAlarms, ReportADriftWithinFifteenCommits) {
    const auto rate = [&](bool has_operators) {
        const char* what = has_operators ? "reported" : "reported from the total alone";
        return share_of_histories(what, [&](int seed) {
            const int start = 10 + seed * 37 % 175;
            const auto level = [&](int c) { return std::max(c - start, 0) * std::log(1.003); };
            auto entries = simulated_history({GetParam(), start + 15, level}, 9000 + seed);
            for (storage::HistoryEntry& entry : entries) {
                std::erase_if(entry.measurements[0].readings, [&](const storage::Reading& next) {
                    return !has_operators && next.kind == "operator";
                });
            }
            return std::ranges::any_of(findings_after(entries, start + 15), [&](const Finding& f) {
                return f.quantity != Quantity::Memory && f.is_worse && f.change.last > start;
            });
        });
    };
    EXPECT_GE(rate(true), 0.9 - chance_room());
    EXPECT_GE(rate(false), 0.85 - chance_room());
}

std::string pairing_name(const testing::TestParamInfo<Pairing>& info) {
    return std::array{"Parent", "Pinned", "Unpaired"}[static_cast<size_t>(info.param)];
}

INSTANTIATE_TEST_SUITE_P(History, Alarms,
                         testing::Values(Pairing::Parent, Pairing::Pinned, Pairing::Unpaired),
                         pairing_name);
INSTANTIATE_TEST_SUITE_P(History, PairedAlarms, testing::Values(Pairing::Parent, Pairing::Pinned),
                         pairing_name);

}  // namespace
}  // namespace opscope::profiler

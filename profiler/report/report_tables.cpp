#include "profiler/report/report_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

WordTable without_empty_columns(WordTable table) {
    for (size_t column = table.alignment.size(); column-- > 1;) {
        if (std::all_of(table.rows.begin() + 1, table.rows.end(), [&](const auto& row) {
                return row[column].empty() || row[column] == "–";
            })) {
            table.alignment.erase(column, 1);
            for (Cells& row : table.rows) {
                row.erase(row.begin() + static_cast<ptrdiff_t>(column));
            }
        }
    }
    return table;
}

bool is_sum(const OperatorRow& row) {
    return row.match.baseline.empty() && row.match.candidate.empty();
}

std::string sqnr_cell(const OperatorRow& row) {
    return row.error && row.error->total.max_abs != 0.0 ? decibel_words(row.error->total.sqnr_db)
                                                        : "";
}

std::string clipped_cell(const OperatorRow& row) {
    return row.clipped > 0.0 ? share_words(row.clipped) : "";
}

}  // namespace

WordTable builds_table(const CaseReport& entry) {
    WordTable table{{{"Build", "Mean", "Median", "p90", "Samples/s", "Peak memory", "Trials",
                      "Runs", "Options"}},
                    "nrrrrrrrn"};
    for (const Side& side : entry.builds) {
        const Summary summary = summarize(*side.model_case, *side.build);
        storage::Properties own = side.build->options;
        std::erase_if(own, [&](const auto& option) {
            return entry.builds.size() > 1 && std::ranges::all_of(entry.builds, [&](auto& other) {
                       return std::ranges::count(other.build->options, option) > 0;
                   });
        });
        table.rows.push_back(
            {side.label, is_averaged(*side.build) ? time_words(summary.typical_ms) : "",
             time_words(summary.p50_ms), time_words(summary.p90_ms), samples_words(side),
             summary.peak_bytes ? bytes_words(static_cast<double>(*summary.peak_bytes)) : "",
             std::to_string(summary.trials), std::to_string(summary.runs), options_words(own)});
    }
    return without_empty_columns(table);
}

WordTable comparison_table(const Comparison& comparison, std::span<const OperatorRow> rows) {
    constexpr size_t kWidestHeading = 16;
    const std::string& before = comparison.baseline.label;
    const std::string& after = comparison.candidate.label;
    const bool fit = std::max(before.size(), after.size()) <= kWidestHeading;
    WordTable table{{{"Operator", "Type", fit ? before : "Baseline", fit ? after : "Candidate",
                      "Change", "Verdict", "Matched by", "SQNR", "Clipped"}},
                    "nnrrrllrr"};
    for (const OperatorRow& row : rows) {
        const bool plain = row.match.rule == MatchRule::None || row.match.rule == MatchRule::Source;
        table.rows.push_back(
            {row.name, row.type, time_words(row.baseline_ms), time_words(row.candidate_ms),
             time_change_words(row.change_ms()), is_sum(row) ? "" : change_words(row.change),
             plain ? "" : std::string(name_of(row.match.rule)), sqnr_cell(row), clipped_cell(row)});
    }
    return without_empty_columns(table);
}

WordTable build_table(const Side& side, std::span<const OperatorRow> rows, double total_ms) {
    WordTable table{{{"Operator", "Type", "Time", "Share", "Implementation", "SQNR", "Clipped"}},
                    "nnrrnrr"};
    for (const OperatorRow& row : rows) {
        table.rows.push_back(
            {row.name, row.type, time_words(row.baseline_ms),
             total_ms > 0 ? fmt::format("{:.1f}%", 100 * row.baseline_ms.value_or(0) / total_ms)
                          : "",
             is_sum(row) ? "" : as_one_operator(*side.build, row.match.baseline).implementation,
             sqnr_cell(row), clipped_cell(row)});
    }
    return without_empty_columns(table);
}

WordTable phases_table(const Comparison& comparison) {
    if (comparison.candidate.build != nullptr) {
        std::vector<OperatorRow> rows;
        rows.reserve(comparison.phases.size());
        for (const OperatorRow& phase : comparison.phases) {
            rows.push_back({.match = {{0}},
                            .name = phase.name,
                            .baseline_ms = phase.baseline_ms,
                            .candidate_ms = phase.candidate_ms,
                            .change = phase.change});
        }
        WordTable table = comparison_table(comparison, rows);
        table.rows[0][0] = "Phase";
        return table;
    }
    WordTable table{{{"Phase", "Time", "Share"}}, "nrr"};
    const double total_ms = other_rows(comparison.phases).baseline_ms.value_or(0);
    for (const OperatorRow& phase : comparison.phases) {
        table.rows.push_back(
            {phase.name, time_words(phase.baseline_ms),
             total_ms > 0 ? fmt::format("{:.1f}%", 100 * phase.baseline_ms.value_or(0) / total_ms)
                          : ""});
    }
    return table;
}

WordTable study_table(const StudyTable& table) {
    WordTable words{table.rows, table.alignment};
    for (Cells& row : words.rows) {
        row.resize(words.alignment.size());
    }
    return without_empty_columns(words);
}

storage::Operator as_one_operator(const storage::Build& build, const std::vector<int>& ids) {
    storage::Operator sum = build.operators[ids.front()];
    for (const int id : std::span(ids).subspan(1)) {
        sum.flops += build.operators[id].flops;
        sum.figures.clear();
        if (sum.implementation != build.operators[id].implementation) {
            sum.implementation.clear();
        }
    }
    return sum;
}

OperatorRow other_rows(std::span<const OperatorRow> rows) {
    OperatorRow sum{.name = fmt::format("{} other{}", rows.size(), rows.size() == 1 ? "" : "s"),
                    .baseline_ms = 0,
                    .candidate_ms = 0};
    for (const OperatorRow& row : rows) {
        *sum.baseline_ms += row.baseline_ms.value_or(0);
        *sum.candidate_ms += row.candidate_ms.value_or(0);
    }
    return sum;
}

std::string gates_sentence(const GateResult& gates) {
    return std::array{"The gates passed.", "A gate is undecided, and none failed.",
                      "A gate failed."}[static_cast<size_t>(gates.status)];
}

WordTable gates_table(const GateResult& gates, size_t most) {
    std::vector<GateCheck> checks = gates.checks;
    std::ranges::stable_sort(checks, std::greater{}, &GateCheck::status);
    WordTable table{{{"Gate", "Threshold", "Result", "Measured", "Of"}}, "lllll"};
    for (const GateCheck& check : std::span(checks).first(std::min(most, checks.size()))) {
        table.rows.push_back(
            {check.gate, check.threshold, name_of(check.status), check.figure,
             check.status == GateStatus::Undecided ? check.reason : check.subject});
    }
    if (most < checks.size()) {
        const bool are_alike = checks[most].status == checks.back().status;
        table.rows.push_back(
            {fmt::format("{} more", checks.size() - most), "",
             std::string(name_of(checks[most].status)) + (are_alike ? "" : ", or better"), "", ""});
    }
    return table;
}

std::vector<std::string> cautions(const Report& report) {
    std::vector<std::string> all = report.failures;
    all.insert(all.end(), report.warnings.begin(), report.warnings.end());
    return all;
}

}  // namespace opscope::profiler

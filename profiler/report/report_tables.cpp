#include "profiler/report/report_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/analysis/headline.h"
#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

constexpr size_t kTightRoom = 18;

std::string sqnr_cell(const OperatorRow& row) {
    return row.error && row.error->total.max_abs != 0.0 ? decibel_words(row.error->total.sqnr_db)
                                                        : "";
}

std::string clipped_cell(const OperatorRow& row) {
    return row.clipped > 0.0 ? share_words(row.clipped) : "";
}

std::string share_cell(const OperatorRow& row, double total_ms) {
    return total_ms > 0 ? fmt::format("{:.1f}%", 100 * row.baseline_ms.value_or(0) / total_ms) : "";
}

// With the operator's name, its type and, for a comparison, both times.
WordTable headed_table(const Comparison& comparison) {
    if (is_alone(comparison)) {
        return {{{"Operator", "Type", "Time", "Share", "Implementation", "SQNR", "Clipped"}},
                "nnrrnrr",
                {},
                {{"Clipped"}, {"SQNR"}, {"Implementation"}, {"Type"}}};
    }
    constexpr size_t kWidestHeading = 12;
    const bool fit = std::max(comparison.baseline.label.size(),
                              comparison.candidate.label.size()) <= kWidestHeading;
    const std::string before = fit ? comparison.baseline.label : "Baseline";
    const std::string after = fit ? comparison.candidate.label : "Candidate";
    return {{{"Operator", "Type", before, after, "Change", kVerdictHeading, "Matched by", "SQNR",
              "Clipped"}},
            "nnrrrllrr",
            {},
            {{"Clipped"},
             {"Matched by"},
             {"SQNR"},
             {kVerdictHeading},
             {"Type"},
             {before, kTightRoom},
             {after, kTightRoom}}};
}

Cells row_cells(const Comparison& comparison, const OperatorRow& row, double total_ms) {
    if (is_alone(comparison)) {
        return {
            row.name,
            row.type,
            time_words(row.baseline_ms),
            share_cell(row, total_ms),
            row.match.baseline.empty()
                ? ""
                : as_one_operator(*comparison.baseline.build, row.match.baseline).implementation,
            sqnr_cell(row),
            clipped_cell(row)};
    }
    const bool plain = row.match.rule == MatchRule::None || row.match.rule == MatchRule::Source;
    return {row.name,
            row.type,
            time_words(row.baseline_ms),
            time_words(row.candidate_ms),
            time_change_words(row.change_ms()),
            change_words(row.change),
            plain ? "" : std::string(name_of(row.match.rule)),
            sqnr_cell(row),
            clipped_cell(row)};
}

// The first comparison in which the build is the candidate.
const Comparison* judging(const CaseReport& entry, const Side& side) {
    const auto found = std::ranges::find(entry.comparisons, side.build,
                                         [](const Comparison& one) { return one.candidate.build; });
    return found == entry.comparisons.end() ? nullptr : &*found;
}

std::string verdict_cell(const Comparison* comparison, const Side& side, bool is_baseline) {
    if (!side.build->failure.empty()) {
        return "failed";
    }
    if (comparison == nullptr) {
        return is_baseline ? "baseline" : "";
    }
    return change_words(comparison->total);
}

std::string caveat_cell(const Comparison* comparison) {
    if (comparison == nullptr) {
        return "";
    }
    if (!comparison->different_work.empty()) {
        return "different work";
    }
    return mean_disagrees(*comparison) ? "mean differs" : "";
}

}  // namespace

WordTable without_empty_columns(WordTable table) {
    for (Cells& row : table.rows) {
        row.resize(table.alignment.size());
    }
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

void shorten_column(WordTable& table, size_t column, size_t width) {
    Cells names;
    for (const Cells& row : std::span(table.rows).subspan(1)) {
        names.push_back(row[column]);
    }
    names = short_names(names, width);
    for (size_t i = 0; i < names.size(); ++i) {
        table.rows[i + 1][column] = std::move(names[i]);
    }
}

WordTable glance_table(const CaseReport& entry) {
    WordTable table{
        {{"Build", "Time", "Samples/s", kVerdictHeading, "Note", "Memory", "Accuracy"}},
        "nrrllrl",
        {},
        {{"Samples/s", kTightRoom}, {kVerdictHeading, kTightRoom}, {"Memory", kTightRoom}}};
    for (const Side& side : entry.builds) {
        const Comparison* own = judging(entry, side);
        const bool is_baseline = std::ranges::any_of(
            entry.comparisons, [&](const auto& one) { return one.baseline.build == side.build; });
        if (own == nullptr && !is_baseline && entry.singles.empty() &&
            !side.build->trials.empty()) {
            continue;
        }
        const Summary summary = summarize(*side.model_case, *side.build);
        const std::optional<double> ms = own == nullptr ? summary.typical_ms : own->candidate_ms;
        table.rows.push_back(
            {side.label, time_words(ms), samples_words(*side.model_case, ms),
             verdict_cell(own, side, is_baseline), caveat_cell(own),
             summary.peak_bytes ? bytes_words(static_cast<double>(*summary.peak_bytes)) : "",
             accuracy_words(side, own)});
        table.tones.push_back(own == nullptr ? Verdict::Undecided : own->total.verdict);
    }
    return without_empty_columns(table);
}

WordTable builds_table(const CaseReport& entry) {
    WordTable table{{{"Build", "p90", "p99", "Load", "Trials", "Runs", "Profiling cost", "New size",
                      "Seen size"}},
                    "nrrrrrrrr",
                    {},
                    {{"Profiling cost"}, {"p99"}, {"Runs"}}};
    for (const Side& side : entry.builds) {
        const Summary summary = summarize(*side.model_case, *side.build);
        table.rows.push_back(
            {side.label, time_words(summary.p90_ms), time_words(summary.p99_ms),
             time_words(summary.load_ms), std::to_string(summary.trials),
             std::to_string(summary.runs),
             summary.profiling_overhead ? fmt::format("{:.3f}×", *summary.profiling_overhead) : "–",
             time_words(figure(summary.prepare_ms, "new size")),
             time_words(figure(summary.prepare_ms, "seen size"))});
    }
    return without_empty_columns(table);
}

WordTable rows_table_in_full(const Comparison& comparison, std::span<const OperatorRow> rows,
                             size_t most) {
    WordTable table = headed_table(comparison);
    const double total_ms = other_rows(rows).baseline_ms.value_or(0);
    const auto others = rows.subspan(std::min(most, rows.size()));
    for (const OperatorRow& row : rows.first(rows.size() - others.size())) {
        table.rows.push_back(row_cells(comparison, row, total_ms));
        table.tones.push_back(tone_of(comparison, row));
    }
    if (!others.empty()) {
        table.rows.push_back(row_cells(comparison, other_rows(others), total_ms));
    }
    if (!others.empty() && !is_alone(comparison)) {
        constexpr size_t kVerdictColumn = 5;
        const auto changed = std::ranges::count_if(
            others, [&](const OperatorRow& row) { return is_finding(comparison, row); });
        table.rows.back()[kVerdictColumn] = changed == 0 ? "" : fmt::format("{} changed", changed);
    }
    if (comparison.remainder_ms) {
        table.rows.push_back(
            {"remainder", "", "", "", time_change_words(*comparison.remainder_ms)});
    }
    table.tones.resize(table.rows.size() - 1);
    return table;
}

WordTable rows_table(const Comparison& comparison, std::span<const OperatorRow> rows, size_t most) {
    return without_empty_columns(rows_table_in_full(comparison, rows, most));
}

WordTable phases_table(const Comparison& comparison) {
    WordTable table = headed_table(comparison);
    table.rows[0][0] = "Phase";
    const double total_ms = other_rows(comparison.phases).baseline_ms.value_or(0);
    for (const OperatorRow& phase : comparison.phases) {
        const OperatorRow bare{.name = phase.name,
                               .baseline_ms = phase.baseline_ms,
                               .candidate_ms = phase.candidate_ms,
                               .change = phase.change};
        table.rows.push_back(row_cells(comparison, bare, total_ms));
        table.tones.push_back(tone_of(comparison, phase));
    }
    return without_empty_columns(table);
}

WordTable study_table(const StudyTable& table) {
    return without_empty_columns({table.rows, table.alignment});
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

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/report_tables.h"
#include "profiler/report/text_table.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

// The options in which the builds differ, and those that they share.
std::pair<std::vector<storage::Properties>, storage::Properties> sorted_options(
    const std::vector<Side>& builds) {
    storage::Properties common = builds.front().build->options;
    std::vector<storage::Properties> own;
    for (const Side& side : builds) {
        own.push_back(side.build->options);
        std::erase_if(
            common, [&](const auto& entry) { return std::ranges::count(own.back(), entry) == 0; });
    }
    for (storage::Properties& options : own) {
        std::erase_if(options, [&](const auto& entry) { return common.contains(entry.first); });
    }
    return {own, common};
}

// SQNR, what the operator adds, and its clipping. All are empty where there is nothing to tell.
Cells accuracy_cells(const OperatorRow& row) {
    Cells cells(3);
    if (row.error && row.error->total.max_abs != 0.0) {
        cells = {decibel_words(row.error->total.sqnr_db), decibel_words(row.error->added_db), ""};
    }
    cells[2] = row.clipped > 0.0 ? share_words(row.clipped) : "";
    return cells;
}

std::string ratio_cell(const OperatorRow& row, const std::string& counter) {
    const auto ratio = figure(row.counter_ratios, counter);
    return ratio ? fmt::format("{:.2f}×", *ratio) : "";
}

std::string builds_text(const CaseReport& entry) {
    std::vector<Cells> rows{{"build", "mean", "median", "p90", "samples/s", "peak memory", "load",
                             "trials", "runs", "profiling cost", "new size", "seen size",
                             "options"}};
    const auto [own_options, common_options] = sorted_options(entry.builds);
    Cells notes;
    if (!common_options.empty()) {
        notes.push_back("With " + options_words(common_options));
    }
    for (const Side& side : entry.builds) {
        const Summary summary = summarize(*side.model_case, *side.build);
        const auto preparing = [&](const std::string& occasion) {
            return summary.prepare_ms.contains(occasion)
                       ? time_words(summary.prepare_ms.at(occasion))
                       : "";
        };
        rows.push_back(
            {side.label, is_averaged(*side.build) ? time_words(summary.typical_ms) : "",
             time_words(summary.p50_ms), time_words(summary.p90_ms), samples_words(side),
             summary.peak_bytes ? bytes_words(static_cast<double>(*summary.peak_bytes)) : "–",
             time_words(summary.load_ms), std::to_string(summary.trials),
             std::to_string(summary.runs),
             summary.profiling_overhead ? fmt::format("{:.3f}×", *summary.profiling_overhead) : "–",
             preparing("new size"), preparing("seen size"),
             options_words(own_options[rows.size() - 1])});
        std::ranges::copy(build_notes(side), std::back_inserter(notes));
    }
    return text_table(rows, "lrrrrrrrrrrrl") + (notes.empty() ? "" : "\n" + text_lines(notes));
}

// A conversion that only one side makes is counted in its operator's row, and shown below it.
void add_conversions(std::vector<Cells>& rows, const storage::Build& build,
                     const std::vector<int>& ids, size_t column) {
    const auto converts = [&](int id) { return build.operators[id].conversion; };
    if (std::ranges::all_of(ids, converts)) {
        return;
    }
    std::map<std::string, std::vector<int>> by_type;
    for (const int id : ids) {
        if (converts(id)) {
            by_type[build.operators[id].type].push_back(id);
        }
    }
    for (const auto& [type, members] : by_type) {
        Cells part{"  of which", type, "", ""};
        part[column] = time_words(typical_ms(build, operators_of(members)));
        rows.push_back(part);
    }
}

std::string phases_text(const Comparison& comparison) {
    if (comparison.phases.empty()) {
        return "";
    }
    WordTable table = phases_table(comparison);
    for (std::string& heading : table.rows.front()) {
        const bool is_name =
            heading == comparison.baseline.label || heading == comparison.candidate.label;
        heading = is_name ? heading : to_lower(heading);
    }
    std::ranges::replace(table.alignment, 'n', 'l');
    return "\n" + text_table(table.rows, table.alignment);
}

std::string comparison_text(const Comparison& comparison, size_t most, Breakdown by) {
    const std::vector<OperatorRow> pooled = pooled_rows(comparison, by);
    const bool across_models =
        comparison.baseline.build->model_hash != comparison.candidate.build->model_hash;
    std::vector<Cells> rows{{"operator", "type", comparison.baseline.label,
                             comparison.candidate.label, "change", "verdict", "matched by",
                             "instructions", "cache misses", "SQNR", "adds", "clipped"}};
    const size_t shown = std::min(most, pooled.size());
    for (const OperatorRow& row : std::span(pooled).first(shown)) {
        rows.push_back({shortened(row.name), row.type, time_words(row.baseline_ms),
                        time_words(row.candidate_ms), time_change_words(row.change_ms()),
                        change_words(row.change),
                        across_models ? std::string(name_of(row.match.rule)) : "",
                        ratio_cell(row, "instructions"), ratio_cell(row, "cache_misses")});
        std::ranges::copy(accuracy_cells(row), std::back_inserter(rows.back()));
        add_conversions(rows, *comparison.baseline.build, row.match.baseline, 2);
        add_conversions(rows, *comparison.candidate.build, row.match.candidate, 3);
    }
    if (shown < pooled.size()) {
        double before = 0;
        double after = 0;
        int changed = 0;
        for (const OperatorRow& row : std::span(pooled).subspan(shown)) {
            before += row.baseline_ms.value_or(0);
            after += row.candidate_ms.value_or(0);
            changed += is_change(row.change.verdict) ? 1 : 0;
        }
        rows.push_back({fmt::format("{} others", pooled.size() - shown), "", time_words(before),
                        time_words(after), time_change_words(after - before),
                        changed == 0 ? "" : fmt::format("{} of them changed", changed)});
    }
    if (comparison.remainder_ms) {
        rows.push_back({"remainder", "", "", "", time_change_words(*comparison.remainder_ms)});
    }
    Cells notes = comparison_notes(comparison);
    for (const std::string& told : build_notes(comparison.candidate)) {
        std::erase(notes, told);
    }
    return printable(verdict_sentence(comparison)) + "\n" + text_lines(notes) +
           phases_text(comparison) +
           (pooled.empty() ? "" : "\n" + text_table(rows, "llrrrllrrrrr"));
}

std::string single_text(const Side& side, size_t most, Breakdown by) {
    const Comparison own = alone(side, 0);
    const std::vector<OperatorRow> operators = pooled_rows(own, by);
    double total = 0;
    for (const OperatorRow& row : operators) {
        total += row.baseline_ms.value_or(0);
    }
    std::string text = printable(latency_sentence(side)) + "\n";
    if (total == 0) {
        return text;
    }
    std::vector<Cells> rows{{"operator", "type", "time", "share", "GFLOP/s", "implementation",
                             "launch", "idle before", "instructions a cycle", "SQNR", "adds",
                             "clipped"}};
    const size_t shown = std::min(most, operators.size());
    double rest = total;
    const auto share = [&](double ms) { return fmt::format("{:.1f}%", 100 * ms / total); };
    for (const OperatorRow& row : std::span(operators).first(shown)) {
        const storage::Operator op = as_one_operator(*side.build, row.match.baseline);
        const double ms = row.baseline_ms.value_or(0);
        rest -= ms;
        rows.push_back({shortened(row.name), row.type, time_words(ms), share(ms),
                        op.flops > 0 ? fmt::format("{:.1f}", op.flops / ms / 1e6) : "–",
                        op.implementation});
        for (const char* name : {"launch_ns", "idle_ns"}) {
            const std::optional<double> ns = figure(op.figures, name);
            rows.back().push_back(ns ? time_words(*ns / 1e6) : "");
        }
        const double cycles = figure(op.figures, "cycles").value_or(0);
        const auto instructions = figure(op.figures, "instructions");
        rows.back().push_back(
            cycles > 0 && instructions ? fmt::format("{:.2f}", *instructions / cycles) : "");
        std::ranges::copy(accuracy_cells(row), std::back_inserter(rows.back()));
    }
    if (shown < operators.size()) {
        rows.push_back({fmt::format("{} others", operators.size() - shown), "", time_words(rest),
                        share(rest)});
    }
    return text + phases_text(own) + "\n" + text_table(rows, "llrrrlrrrrrr");
}

}  // namespace

std::string report_text(const Report& report, size_t rows) {
    Cells blocks;
    if (!report.complete) {
        blocks.emplace_back("This recording is unfinished.\n");
    }
    if (report.study) {
        blocks.push_back(study_text(*report.study));
        return join(blocks, "\n");
    }
    for (const CaseReport& entry : report.cases) {
        blocks.push_back(printable(case_words(*entry.model_case)) + "\n\n" + builds_text(entry));
        for (const Comparison& comparison : entry.comparisons) {
            blocks.push_back(comparison_text(comparison, rows, report.by));
        }
        for (const Side& side : entry.builds) {
            if (entry.comparisons.empty() && !side.build->trials.empty()) {
                blocks.push_back(single_text(side, rows, report.by));
            }
        }
    }
    if (!report.no_counters.empty()) {
        blocks.push_back(printable("Hardware counters were not read: " + report.no_counters) +
                         ".\n");
    }
    return join(blocks, "\n");
}

}  // namespace opscope::profiler

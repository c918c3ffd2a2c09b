#include "profiler/report/details.h"

#include <fmt/format.h>

#include <algorithm>

#include "profiler/report/search_blocks.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

// Each build's own options, those that all share, and what else is known of each.
Cells notes_on_builds(const std::vector<Side>& builds) {
    storage::Properties common = builds.front().build->options;
    for (const Side& side : builds) {
        std::erase_if(common, [&](const auto& entry) {
            return std::ranges::count(side.build->options, entry) == 0;
        });
    }
    Cells notes;
    for (const Side& side : builds) {
        storage::Properties own = side.build->options;
        std::erase_if(own, [&](const auto& entry) { return common.contains(entry.first); });
        if (!own.empty()) {
            notes.push_back(side.label + ": " + options_words(own));
        }
    }
    if (!common.empty()) {
        notes.push_back("With " + options_words(common));
    }
    for (const Side& side : builds) {
        std::ranges::copy(build_notes(side), std::back_inserter(notes));
    }
    return notes;
}

std::string counter_cell(const OperatorRow& row, const std::string& counter) {
    const auto ratio = figure(row.counter_ratios, counter);
    return ratio ? fmt::format("{:.2f}×", *ratio) : "";
}

// The figures that only a verbose table has, under `further_headings`.
Cells further_cells(const Comparison& comparison, const OperatorRow& row) {
    const bool has_error = row.error && row.error->total.max_abs != 0.0;
    const std::string added = has_error ? decibel_words(row.error->added_db) : "";
    if (!is_alone(comparison)) {
        return {added, counter_cell(row, "instructions"), counter_cell(row, "cache_misses")};
    }
    const storage::Operator op = as_one_operator(*comparison.baseline.build, row.match.baseline);
    const double ms = row.baseline_ms.value_or(0);
    Cells cells{added, op.flops > 0 && ms > 0 ? fmt::format("{:.1f}", op.flops / ms / 1e6) : ""};
    for (const char* name : {"launch_ns", "idle_ns"}) {
        const std::optional<double> ns = figure(op.figures, name);
        cells.push_back(ns ? time_words(*ns / 1e6) : "");
    }
    const double cycles = figure(op.figures, "cycles").value_or(0);
    const auto instructions = figure(op.figures, "instructions");
    cells.push_back(cycles > 0 && instructions ? fmt::format("{:.2f}", *instructions / cycles)
                                               : "");
    return cells;
}

Cells further_headings(const Comparison& comparison) {
    return is_alone(comparison)
               ? Cells{"Added error", "GFLOP/s", "Launch", "Idle before", "Instructions per cycle"}
               : Cells{"Added error", "Instructions", "Cache misses"};
}

// A conversion that only one side makes is counted in its operator's row, and shown below it.
void add_conversions(WordTable& table, const Comparison& comparison, const OperatorRow& row,
                     size_t side) {
    const storage::Build& build = *side_of(comparison, side).build;
    std::map<std::string, std::vector<int>> by_type;
    bool has_more = false;
    for (const int id : operators_on(row, side)) {
        has_more = has_more || !build.operators[id].conversion;
        if (build.operators[id].conversion) {
            by_type[build.operators[id].type].push_back(id);
        }
    }
    for (const auto& [type, members] : has_more ? by_type : decltype(by_type){}) {
        Cells part{"  of which", type, "", ""};
        part[2 + side] = time_words(typical_ms(build, operators_of(members)));
        table.rows.push_back(part);
        table.tones.push_back(Verdict::Undecided);
    }
}

WordTable detailed_table(const Comparison& comparison, std::span<const OperatorRow> rows,
                         size_t most) {
    const WordTable plain = rows_table_in_full(comparison, rows, most);
    WordTable table{{plain.rows.front()}, plain.alignment};
    for (const std::string& heading : further_headings(comparison)) {
        table.rows[0].push_back(heading);
        table.spare.push_back({heading});
    }
    table.alignment.resize(table.rows[0].size(), 'r');
    table.spare.insert(table.spare.end(), plain.spare.begin(), plain.spare.end());
    for (size_t i = 0; i + 1 < plain.rows.size(); ++i) {
        table.rows.push_back(plain.rows[i + 1]);
        table.tones.push_back(plain.tones[i]);
        if (i >= std::min(most, rows.size())) {
            continue;
        }
        std::ranges::copy(further_cells(comparison, rows[i]),
                          std::back_inserter(table.rows.back()));
        if (!is_alone(comparison)) {
            add_conversions(table, comparison, rows[i], 0);
            add_conversions(table, comparison, rows[i], 1);
        }
    }
    return without_empty_columns(table);
}

}  // namespace

Document build_details(const CaseReport& entry) {
    Document document = search_details(entry);
    document.insert(document.end(),
                    {tabled(builds_table(entry)), noted(notes_on_builds(entry.builds))});
    return document;
}

Document detail_blocks(const CaseReport& entry, size_t rows, Breakdown by) {
    Document document = build_details(entry);
    const Cells told = document.back().lines;
    for (const Comparison& comparison : sections_of(entry)) {
        Cells notes = is_alone(comparison) ? Cells{} : comparison_notes(comparison);
        std::erase_if(notes, [&](const auto& note) { return std::ranges::count(told, note) > 0; });
        document.push_back(headline(headline_sentence(comparison), comparison.total.verdict));
        document.push_back(noted(notes));
        if (!comparison.phases.empty()) {
            document.push_back(tabled(phases_table(comparison)));
        }
        if (rows > 0 && !comparison.rows.empty()) {
            document.push_back(
                tabled(detailed_table(comparison, pooled_rows(comparison, by), rows)));
        }
    }
    return document;
}

}  // namespace opscope::profiler

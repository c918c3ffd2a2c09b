#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/export.h"
#include "profiler/report/markdown.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

// GitHub refuses a comment of more than 65,536 characters, and a job may add words of its own.
constexpr size_t kMostBytes = 60'000;

std::string paragraph(const std::string& text) {
    return text.empty() ? "" : markdown_prose(text) + "\n\n";
}

std::vector<OperatorRow> first_rows(std::span<const OperatorRow> rows, size_t most) {
    const size_t count = std::min(most, rows.size());
    std::vector<OperatorRow> shown(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(count));
    if (count < rows.size()) {
        shown.push_back(other_rows(rows.subspan(count)));
    }
    return shown;
}

std::string phases_block(const Comparison& comparison) {
    return comparison.phases.empty() ? "" : markdown_table(phases_table(comparison));
}

std::string comparison_block(const Comparison& comparison, size_t rows, Breakdown by) {
    std::string text = "**" + markdown_prose(verdict_sentence(comparison)) + "**\n\n" +
                       markdown_list(comparison_notes(comparison)) + phases_block(comparison);
    if (rows > 0 && !comparison.rows.empty()) {
        text += markdown_table(
            comparison_table(comparison, first_rows(pooled_rows(comparison, by), rows)));
        if (comparison.remainder_ms) {
            text += fmt::format("The remainder is {}.\n\n",
                                time_change_words(*comparison.remainder_ms));
        }
    }
    return text;
}

std::string build_block(const Side& side, size_t rows, Breakdown by) {
    const Comparison own = alone(side, 0);
    const std::vector<OperatorRow> all = pooled_rows(own, by);
    const double total = *other_rows(all).baseline_ms;
    return "**" + markdown_prose(latency_sentence(side)) + "**\n\n" + phases_block(own) +
           (rows > 0 && total > 0 ? markdown_table(build_table(side, first_rows(all, rows), total))
                                  : "");
}

std::vector<std::string> blocks_of(const Report& report, size_t rows) {
    std::vector<std::string> blocks;
    if (!report.gates.checks.empty()) {
        constexpr size_t kMostChecks = 30;
        blocks.push_back("**" + gates_sentence(report.gates) + "**\n\n");
        blocks.push_back(markdown_table(gates_table(report.gates, kMostChecks)));
    }
    for (const std::string& caution : cautions(report)) {
        blocks.push_back("> Warning: " + markdown_prose(caution) + "\n\n");
    }
    if (report.study) {
        blocks.push_back("## " + markdown_prose(report.study->title) + "\n\n" +
                         paragraph(report.study->about));
        for (const StudyTable& table : report.study->tables) {
            blocks.push_back("### " + markdown_prose(table.title) + "\n\n" + paragraph(table.note) +
                             markdown_table(study_table(table)) + paragraph(table.conclusion));
        }
        return blocks;
    }
    for (const CaseReport& entry : report.cases) {
        std::string text = "### " + markdown_prose(case_words(*entry.model_case)) + "\n\n";
        for (const Comparison& comparison : entry.comparisons) {
            text += comparison_block(comparison, rows, report.by);
        }
        std::vector<std::string> notes;
        for (const Side& side : entry.builds) {
            text += entry.comparisons.empty() ? build_block(side, rows, report.by) : "";
            std::ranges::copy(build_notes(side), std::back_inserter(notes));
        }
        blocks.push_back(text + markdown_table(builds_table(entry)) + markdown_list(notes));
    }
    return blocks;
}

}  // namespace

std::string report_markdown(const Report& report, size_t rows) {
    std::vector<std::string> blocks = blocks_of(report, rows);
    while (rows > 0 && join(blocks, "").size() > kMostBytes) {
        rows = std::min<size_t>(rows / 2, 512);
        blocks = blocks_of(report, rows);
    }
    std::string text;
    size_t left_out = 0;
    for (const std::string& block : blocks) {
        const bool fits = text.size() + block.size() <= kMostBytes;
        text += fits ? block : "";
        left_out += fits ? 0 : 1;
    }
    if (left_out > 0) {
        text += fmt::format("{} more parts did not fit; the HTML report has them.\n\n", left_out);
    }
    return text.substr(0, text.size() - 1);
}

}  // namespace opscope::profiler

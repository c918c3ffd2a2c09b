#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/export.h"
#include "profiler/report/report_tables.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

// GitHub refuses a comment of more than 65,536 characters, and a job may add words of its own.
constexpr size_t kMostBytes = 60'000;

// A sentence that holds names: none of it may become markup, a link, or a mention of someone.
std::string prose(std::string_view text) {
    constexpr std::string_view kWordJoiner = "\u2060";
    const std::string plain = printable(trim(text));
    const size_t first_word = plain.find_first_not_of("0123456789");
    std::string escaped;
    for (size_t i = 0; i < plain.size(); ++i) {
        const std::string_view rest = std::string_view(plain).substr(i);
        const bool starts_list = i == first_word && rest.substr(1).starts_with(' ') &&
                                 std::string_view("-+.)").find(rest[0]) != std::string_view::npos;
        if (starts_list || rest.starts_with("://") ||
            (rest[0] == '.' && escaped.ends_with("www")) ||
            std::string_view("\\`*_[]<>|~&#$").find(rest[0]) != std::string_view::npos) {
            escaped += '\\';
        }
        escaped += rest[0];
        if (rest[0] == '@' || rest[0] == '#') {
            escaped += kWordJoiner;
        }
    }
    return escaped;
}

// A name in a table's cell, where nothing but a bar has a meaning.
std::string code(std::string_view name) {
    constexpr size_t kMostLetters = 80;
    std::u32string letters = from_utf8(printable(trim(name)));
    if (letters.size() > kMostLetters) {
        letters.replace(0, letters.size() - kMostLetters + 1, U"…");
    }
    std::string text;
    for (const char letter : to_utf8(letters)) {
        text += letter == '|' ? "\\|" : std::string(1, letter);
    }
    std::string fence = "`";
    while (text.find(fence) != std::string::npos) {
        fence += '`';
    }
    const char* space = fence.size() > 1 ? " " : "";
    return text.empty() ? "" : fence + space + text + space + fence;
}

std::string markdown(const WordTable& table) {
    std::string text;
    for (const Cells& row : table.rows) {
        const bool header = text.empty();
        for (size_t i = 0; i < table.alignment.size(); ++i) {
            const std::string& cell = row[i];
            text += "| " + (table.alignment[i] == 'n' && !header ? code(cell) : prose(cell)) + " ";
        }
        text += "|\n";
        for (const char alignment : header ? table.alignment : "") {
            text += alignment == 'r' ? "|--:" : "|:--";
        }
        text += header ? "|\n" : "";
    }
    return text + "\n";
}

std::string paragraph(const std::string& text) {
    return text.empty() ? "" : prose(text) + "\n\n";
}

std::string list(const std::vector<std::string>& notes) {
    std::string text;
    for (const std::string& note : notes) {
        text += "- " + prose(note) + "\n";
    }
    return notes.empty() ? "" : text + "\n";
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
    return comparison.phases.empty() ? "" : markdown(phases_table(comparison));
}

std::string comparison_block(const Comparison& comparison, size_t rows) {
    std::string text = "**" + prose(verdict_sentence(comparison)) + "**\n\n" +
                       list(comparison_notes(comparison)) + phases_block(comparison);
    if (rows > 0 && !comparison.rows.empty()) {
        text += markdown(comparison_table(comparison, first_rows(comparison.rows, rows)));
        if (comparison.remainder_ms) {
            text += fmt::format("The remainder is {}.\n\n",
                                time_change_words(*comparison.remainder_ms));
        }
    }
    return text;
}

std::string build_block(const Side& side, size_t rows) {
    const Comparison own = alone(side, 0);
    const std::vector<OperatorRow>& all = own.rows;
    const double total = *other_rows(all).baseline_ms;
    return "**" + prose(latency_sentence(side)) + "**\n\n" + phases_block(own) +
           (rows > 0 && total > 0 ? markdown(build_table(side, first_rows(all, rows), total)) : "");
}

std::vector<std::string> blocks_of(const Report& report, size_t rows) {
    std::vector<std::string> blocks;
    for (const std::string& caution : cautions(report)) {
        blocks.push_back("> Warning: " + prose(caution) + "\n\n");
    }
    if (report.study) {
        blocks.push_back("## " + prose(report.study->title) + "\n\n" +
                         paragraph(report.study->about));
        for (const StudyTable& table : report.study->tables) {
            blocks.push_back("### " + prose(table.title) + "\n\n" + paragraph(table.note) +
                             markdown(study_table(table)) + paragraph(table.conclusion));
        }
        return blocks;
    }
    for (const CaseReport& entry : report.cases) {
        std::string text = "### " + prose(case_words(*entry.model_case)) + "\n\n";
        for (const Comparison& comparison : entry.comparisons) {
            text += comparison_block(comparison, rows);
        }
        std::vector<std::string> notes;
        for (const Side& side : entry.builds) {
            text += entry.comparisons.empty() ? build_block(side, rows) : "";
            std::ranges::copy(build_notes(side), std::back_inserter(notes));
        }
        blocks.push_back(text + markdown(builds_table(entry)) + list(notes));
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

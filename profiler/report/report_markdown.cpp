#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/report/details.h"
#include "profiler/report/export.h"
#include "profiler/report/markdown.h"
#include "profiler/report/next_step.h"

namespace opscope::profiler {
namespace {

// GitHub refuses a comment of more than 65,536 characters, and a job may add words of its own.
constexpr size_t kMostBytes = 60'000;

std::string paragraph(const std::string& text) {
    return text.empty() ? "" : markdown_prose(text) + "\n\n";
}

std::string markdown_of(const Block& block) {
    switch (block.kind) {
        case Block::Kind::Title: return "### " + paragraph(block.lines[0]);
        case Block::Kind::Headline: return "**" + markdown_prose(block.lines[0]) + "**\n\n";
        case Block::Kind::Table: return markdown_table(block.table);
        case Block::Kind::Command: return markdown_command(shell_line(block.lines));
        case Block::Kind::Notes: break;
    }
    return markdown_list(block.lines);
}

// Each is kept or left out as a whole.
std::vector<std::string> markdown_parts(const Report& report, const ReportStyle& style) {
    std::vector<std::string> parts;
    if (!report.gates.checks.empty()) {
        constexpr size_t kMostChecks = 30;
        parts.push_back("**" + gates_sentence(report.gates) + "**\n\n");
        parts.push_back(markdown_table(gates_table(report.gates, kMostChecks)));
    }
    for (const std::string& caution : cautions(report)) {
        parts.push_back("> Warning: " + markdown_prose(caution) + "\n\n");
    }
    if (report.study) {
        parts.push_back("## " + markdown_prose(report.study->title) + "\n\n" +
                        paragraph(report.study->about));
        for (const StudyTable& table : report.study->tables) {
            parts.push_back("### " + markdown_prose(table.title) + "\n\n" + paragraph(table.note) +
                            markdown_table(study_table(table)) + paragraph(table.conclusion));
        }
        return parts;
    }
    for (const Block& block : document_of(report, style)) {
        if (block.kind == Block::Kind::Title || block.kind == Block::Kind::Headline) {
            parts.emplace_back();
        }
        parts.back() += markdown_of(block);
    }
    return parts;
}

}  // namespace

std::string report_markdown(const Report& report, ReportStyle style) {
    std::vector<std::string> parts = markdown_parts(report, style);
    while (style.rows != 0U && join(parts, "").size() > kMostBytes) {
        style.rows = std::min<size_t>(style.rows.value_or(kVerboseRows) / 2, 512);
        parts = markdown_parts(report, style);
    }
    std::string text;
    size_t left_out = 0;
    for (const std::string& part : parts) {
        const bool fits = text.size() + part.size() <= kMostBytes;
        text += fits ? part : "";
        left_out += fits ? 0 : 1;
    }
    if (left_out > 0) {
        text += fmt::format("{} more parts did not fit; the HTML report has them.\n\n", left_out);
    }
    return text.substr(0, text.size() - 1);
}

}  // namespace opscope::profiler

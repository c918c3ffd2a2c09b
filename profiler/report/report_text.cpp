// A report's blocks on a terminal: fitted to its width, and coloured.
#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/report/document.h"
#include "profiler/report/next_step.h"

namespace opscope::profiler {
namespace {

constexpr size_t kLeastName = 8;

size_t column_width(const WordTable& table, size_t column) {
    size_t width = 0;
    for (const Cells& row : table.rows) {
        width = std::max(width, width_of(row[column]));
    }
    return width;
}

size_t table_width(const WordTable& table, size_t longest_name) {
    size_t width = 0;
    for (size_t column = 0; column < table.alignment.size(); ++column) {
        width += 2 + std::min(column_width(table, column),
                              table.alignment[column] == 'n' ? longest_name : SIZE_MAX);
    }
    return width;
}

// A verdict gives up its interval, and any other column all of itself.
WordTable without_spare(WordTable table, const std::string& heading) {
    const size_t column = std::ranges::find(table.rows[0], heading) - table.rows[0].begin();
    for (Cells& row : std::span(table.rows).subspan(1)) {
        if (column < row.size()) {
            row[column].erase(heading == kVerdictHeading
                                  ? std::min(row[column].find(" ("), row[column].size())
                                  : 0);
        }
    }
    return without_empty_columns(table);
}

WordTable fitted(WordTable table, size_t width) {
    for (const auto& [heading, name_room] : std::vector(table.spare)) {
        if (table_width(table, name_room) > width) {
            table = without_spare(std::move(table), heading);
        }
    }
    size_t longest = std::min(width, table_width(table, SIZE_MAX));
    while (longest > kLeastName && table_width(table, longest) > width) {
        longest -= std::max<size_t>(longest / 64, 1);
    }
    for (size_t column = 0; column < table.alignment.size(); ++column) {
        if (table.alignment[column] == 'n') {
            shorten_column(table, column, std::max(longest, kLeastName));
        }
    }
    return table;
}

class Terminal {
public:
    explicit Terminal(const ReportStyle& style) : style_(style) {}

    [[nodiscard]] std::string text_of(const Block& block) const {
        switch (block.kind) {
            case Block::Kind::Title: return wrapped_text(block.lines[0], style_.width, 0);
            case Block::Kind::Headline:
                return painted(trim(wrapped_text(block.lines[0], style_.width, 0)),
                               "1" + hue_of(block.tone)) +
                       "\n";
            case Block::Kind::Table: return table(fitted(block.table, style_.width));
            case Block::Kind::Command: return command(block.lines);
            case Block::Kind::Notes: break;
        }
        std::string text;
        for (const std::string& note : block.lines) {
            text += wrapped_text(note, style_.width, 2);
        }
        return text;
    }

private:
    // Orange and blue, as in the window.
    static std::string hue_of(Verdict tone) {
        if (!is_change(tone)) {
            return "";
        }
        return tone == Verdict::Slower || tone == Verdict::Added ? ";38;5;166" : ";38;5;32";
    }

    [[nodiscard]] std::string painted(std::string_view text, const std::string& codes) const {
        return style_.colour ? fmt::format("\x1b[{}m{}\x1b[0m", codes, text) : std::string(text);
    }

    // A flag stays on the line of its value.
    [[nodiscard]] std::string command(const Cells& words) const {
        Cells pieces;
        for (size_t i = 0; i < words.size(); ++i) {
            const std::string word = printable(shell_line({words[i]}));
            if (i > 0 && words[i - 1].starts_with('-') && !word.starts_with('-')) {
                pieces.back() += " " + word;
            } else {
                pieces.push_back(word);
            }
        }
        return wrapped_words(pieces, style_.width, "  ", "      ", " \\");
    }

    [[nodiscard]] std::string table(const WordTable& table) const {
        return text_table(
            table.rows, table.alignment, [&](size_t row, size_t column, const std::string& cell) {
                if (row == 0) {
                    return painted(cell, "2");
                }
                const bool is_judged = table.rows[0][column] == kVerdictHeading &&
                                       row <= table.tones.size() && is_change(table.tones[row - 1]);
                return is_judged ? painted(cell, "0" + hue_of(table.tones[row - 1])) : cell;
            });
    }

    ReportStyle style_;
};

// Notes and commands keep close to what they belong to.
bool is_set_apart(Block::Kind kind, Block::Kind previous) {
    return (kind != Block::Kind::Notes && kind != Block::Kind::Command) ||
           previous == Block::Kind::Table;
}

}  // namespace

std::string report_text(const Report& report, const ReportStyle& style) {
    std::string text = report.complete ? "" : "This recording is unfinished.\n";
    if (report.study) {
        return text + (text.empty() ? "" : "\n") + study_text(*report.study);
    }
    const Terminal terminal(style);
    Block::Kind previous = Block::Kind::Title;
    for (const Block& block : document_of(report, style)) {
        if (const std::string more = terminal.text_of(block); !more.empty()) {
            text += (!text.empty() && is_set_apart(block.kind, previous) ? "\n" : "") + more;
            previous = block.kind;
        }
    }
    return text;
}

}  // namespace opscope::profiler

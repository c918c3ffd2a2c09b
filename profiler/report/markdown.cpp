#include "profiler/report/markdown.h"

#include "common/text.h"

namespace opscope::profiler {
namespace {

// A name in a table's cell, where nothing but a bar has a meaning.
std::string code(std::string_view name) {
    std::string text;
    for (const char letter : printable(trim(name))) {
        text += letter == '|' ? "\\|" : std::string(1, letter);
    }
    std::string fence = "`";
    while (text.find(fence) != std::string::npos) {
        fence += '`';
    }
    const char* space = fence.size() > 1 ? " " : "";
    return text.empty() ? "" : fence + space + text + space + fence;
}

}  // namespace

std::string markdown_prose(std::string_view text) {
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

std::string markdown_table(WordTable table) {
    constexpr size_t kLongestName = 80;
    for (size_t column = 0; column < table.alignment.size(); ++column) {
        if (table.alignment[column] == 'n') {
            shorten_column(table, column, kLongestName);
        }
    }
    std::string text;
    for (const Cells& row : table.rows) {
        const bool header = text.empty();
        for (size_t i = 0; i < table.alignment.size(); ++i) {
            const std::string& cell = row[i];
            text += "| " +
                    (table.alignment[i] == 'n' && !header ? code(cell) : markdown_prose(cell)) +
                    " ";
        }
        text += "|\n";
        for (const char alignment : header ? table.alignment : "") {
            text += alignment == 'r' ? "|--:" : "|:--";
        }
        text += header ? "|\n" : "";
    }
    return text + "\n";
}

std::string markdown_command(std::string_view line) {
    return "```sh\n" + printable(line) + "\n```\n\n";
}

std::string markdown_list(const std::vector<std::string>& notes) {
    std::string text;
    for (const std::string& note : notes) {
        text += "- " + markdown_prose(note) + "\n";
    }
    return notes.empty() ? "" : text + "\n";
}

}  // namespace opscope::profiler

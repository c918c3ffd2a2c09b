#include "profiler/report/text_table.h"

#include <algorithm>

#include "common/text.h"
#include "profiler/report/short_names.h"

namespace opscope::profiler {

size_t width_of(const std::string& text) {
    return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
}

std::string text_table(std::vector<Cells> rows, std::string_view alignment,
                       const PaintCell& paint) {
    std::vector<size_t> widths(alignment.size());
    std::vector<bool> used(alignment.size());
    for (Cells& row : rows) {
        row.resize(alignment.size());
        for (size_t i = 0; i < row.size(); ++i) {
            row[i] = printable(row[i]);
            widths[i] = std::max(widths[i], width_of(row[i]));
            used[i] = used[i] || (&row != rows.data() && !row[i].empty());
        }
    }
    std::string text;
    for (const Cells& row : rows) {
        std::string line;
        for (size_t i = 0; i < row.size(); ++i) {
            const std::string padding(widths[i] - width_of(row[i]), ' ');
            const std::string cell = paint ? paint(&row - rows.data(), i, row[i]) : row[i];
            if (used[i]) {
                line += "  " + (alignment[i] == 'r' ? padding + cell : cell + padding);
            }
        }
        text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    }
    return text;
}

std::string wrapped_words(const Cells& words, size_t width, std::string first,
                          const std::string& further, const std::string& ending) {
    std::string text;
    std::string line = std::move(first) + words.front();
    for (const std::string& word : std::span(words).subspan(1)) {
        const size_t after = &word == &words.back() ? 0 : ending.size();
        if (width_of(line) + 1 + width_of(word) + after > width) {
            text += line + ending + "\n";
            line = further + word;
        } else {
            line += " " + word;
        }
    }
    return text + line + "\n";
}

std::string wrapped_text(const std::string& text, size_t width, size_t indent) {
    const std::string further(indent + 2, ' ');
    return wrapped_words(short_names(split(printable(text), " "), width - further.size()), width,
                         std::string(indent, ' '), further, "");
}

std::string text_lines(const Cells& notes) {
    std::string text;
    for (const std::string& note : notes) {
        text += "  " + printable(note) + "\n";
    }
    return text;
}

}  // namespace opscope::profiler

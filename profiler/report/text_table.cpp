#include "profiler/report/text_table.h"

#include <algorithm>

#include "common/text.h"

namespace opscope::profiler {
namespace {

bool starts_character(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80;
}

size_t width_of(const std::string& text) {
    return std::ranges::count_if(text, starts_character);
}

}  // namespace

std::string shortened(const std::string& name) {
    constexpr size_t kMost = 56;
    if (name.size() <= kMost) {
        return name;
    }
    return "…" + std::string(std::find_if(name.end() - kMost + 1, name.end(), starts_character),
                             name.end());
}

std::string text_table(std::vector<Cells> rows, std::string_view alignment) {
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
            if (used[i]) {
                line += "  " + (alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
            }
        }
        text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    }
    return text;
}

std::string text_lines(const Cells& notes) {
    std::string text;
    for (const std::string& note : notes) {
        text += "  " + printable(note) + "\n";
    }
    return text;
}

}  // namespace opscope::profiler

// Tables for a terminal.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::profiler {

using Cells = std::vector<std::string>;

/// May put a terminal's codes around a cell.
using PaintCell = std::function<std::string(size_t row, size_t column, const std::string& cell)>;

/// In characters.
size_t width_of(const std::string& text);

/// `alignment` has an 'l' or an 'r' for each column. A column is left out if it is empty below the
/// first row.
std::string text_table(std::vector<Cells> rows, std::string_view alignment,
                       const PaintCell& paint = {});

/// Each line has `first` or `further` before it and, but for the last, `ending` after it.
std::string wrapped_words(const Cells& words, size_t width, std::string first,
                          const std::string& further, const std::string& ending);

/// Whole lines, of which all but the first are indented by two more. A word that is too long for
/// one is shortened.
std::string wrapped_text(const std::string& text, size_t width, size_t indent);

/// Indented as a table is.
std::string text_lines(const Cells& notes);

}  // namespace opscope::profiler

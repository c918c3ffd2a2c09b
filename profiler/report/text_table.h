// Tables for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::profiler {

using Cells = std::vector<std::string>;

/// `alignment` has an 'l' or an 'r' for each column. A column is left out if it is empty below the
/// first row.
std::string text_table(std::vector<Cells> rows, std::string_view alignment);

/// Indented as a table is.
std::string text_lines(const Cells& notes);

/// Keeps the end, where the names of a model's nodes differ.
std::string shortened(const std::string& name);

}  // namespace opscope::profiler

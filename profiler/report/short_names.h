// Names that must fit a column, shortened where they are alike and not where they differ.
#pragma once

#include <string>
#include <vector>

namespace opscope::profiler {

/// Each has at most `width` characters, which must be 2 or more, with "…" for what it leaves out.
/// The parts that most names share go first, and those that tell two names apart go last.
std::vector<std::string> short_names(const std::vector<std::string>& names, size_t width);

}  // namespace opscope::profiler

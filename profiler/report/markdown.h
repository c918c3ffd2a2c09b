// The pieces of a Markdown report, in which a name from a file stays text.
#pragma once

#include "profiler/report/report_tables.h"

namespace opscope::profiler {

/// A sentence that holds names: none of it may become markup, a link, or a mention of someone.
std::string markdown_prose(std::string_view text);

/// Each of these ends with an empty line.
std::string markdown_table(WordTable table);
std::string markdown_command(std::string_view line);
std::string markdown_list(const std::vector<std::string>& notes);

}  // namespace opscope::profiler

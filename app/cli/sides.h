// From the flags that choose what is compared to the open files.
#pragma once

#include "app/cli/commands.h"
#include "profiler/report/report.h"

namespace opscope::cli {

profiler::ReportChoice choice_of(const Flags& flags);

/// The files of both sides, in order.
std::vector<std::string> all_files(const Flags& flags);

/// The files and the choice of sides, as another command would take them.
std::vector<std::string> side_words(const Flags& flags);

/// One profile, or one for each side.
std::vector<profiler::OpenProfile> open_sides(const Flags& flags);

}  // namespace opscope::cli

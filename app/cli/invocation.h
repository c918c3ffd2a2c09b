// What the user typed to record, kept for the commands that the report suggests.
#pragma once

#include "app/cli/commands.h"
#include "profiler/report/report.h"

namespace opscope::cli {

profiler::Invocation invocation_of(const Flags& flags, const fs::path& profile, size_t cases);

}  // namespace opscope::cli

// What the commands that record have in common.
#pragma once

#include "app/cli/commands.h"
#include "profiler/recording/recorder.h"
#include "profiler/report/report.h"
#include "profiler/request/text_data.h"

namespace opscope::cli {

/// Without the inputs of --text.
profiler::RecordRequest request_of(const Flags& flags);

/// With those, which lie in `folder`.
profiler::RecordRequest request_with_text(const Flags& flags, const TemporaryFolder& folder);

/// Adds the flags that studies take too.
profiler::RecordRequest with_common_flags(profiler::RecordRequest request, const Flags& flags);

/// Prints the report, and gives the exit status.
int conclude(profiler::Report report, const profiler::RecordOutcome& outcome, const Flags& flags);

}  // namespace opscope::cli

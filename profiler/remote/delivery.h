// Puts a profile that was recorded elsewhere where a recording here would have left it.
#pragma once

#include "profiler/recording/recorder.h"

namespace opscope::profiler {

/// Throws now if the output could not be written in the end. Gives the file that --resume goes on
/// with, if there is one.
std::optional<fs::path> reserve_output(const RecordRequest& request,
                                       const std::function<void(const Progress&)>& on_progress);

/// Copies `outcome.path`, and gives the outcome with the copy's. An older file is replaced only by
/// a whole recording, or by more of the same one.
RecordOutcome deliver(const RecordRequest& request, RecordOutcome outcome);

}  // namespace opscope::profiler

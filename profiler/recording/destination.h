// Which file a recording writes: FILE, or FILE.partial while an older FILE is in the way.
#pragma once

#include <optional>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// The request's output. Throws if its settings do not go together, or the output is an input.
const fs::path& checked_output(const RecordRequest& request);

/// Throws unless the target may be written. Moves the trials that an earlier replacement left, so
/// that they are neither lost nor in the way, and gives their place, if there were any.
fs::path make_room_for_replacement(const fs::path& target, bool force);

/// The file that --resume goes on with.
std::optional<fs::path> left_to_resume(const fs::path& target, bool force);

}  // namespace opscope::profiler

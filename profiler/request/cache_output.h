// Where the demo and the studies are recorded when the user names no file.
#pragma once

#include <string>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// Points the request at `opscope/NAME.opscope` in the user's cache folder, which it may replace.
/// Throws if a recorder is still at work on its replacement.
RecordRequest into_cache(RecordRequest request, const std::string& name);

}  // namespace opscope::profiler

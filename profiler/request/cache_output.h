// Where the demo and the studies are recorded when the user names no file.
#pragma once

#include <string>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// Points the request at `opscope/NAME.opscope` in the user's cache folder, which it may replace.
/// Unless it resumes, what a killed recorder left there is removed. Throws if one is still at work.
RecordRequest into_cache(RecordRequest request, const std::string& name);

}  // namespace opscope::profiler

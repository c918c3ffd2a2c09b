// The user's cache folder, where the demo and the studies are recorded unless a file is named.
#pragma once

#include <string>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// `opscope` in the user's cache folder. It may not exist yet.
fs::path cache_folder();

/// Removes what has lain in a folder of the cache for 30 days without being touched.
void forget_unused(const fs::path& folder);

/// Points the request at `opscope/NAME.opscope` in the user's cache folder, which it may replace.
/// Throws if a recorder is still at work on its replacement.
RecordRequest into_cache(RecordRequest request, const std::string& name);

}  // namespace opscope::profiler

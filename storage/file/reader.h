// Reads a profile, finished or not. Nothing in the file is trusted.
#pragma once

#include <string>
#include <vector>

#include "common/files.h"
#include "storage/timeline/activity.h"

namespace opscope::storage {

/// Everything but the events. Each id in the result is in range.
Profile read_profile(const fs::path& path);

/// In order of their start.
std::vector<Event> read_events(const fs::path& path, int case_id, const std::string& build,
                               const SampledRun& run);

/// None unless the build ran on a GPU.
std::vector<Activity> read_activities(const fs::path& path, int case_id, const std::string& build,
                                      const SampledRun& run);

}  // namespace opscope::storage

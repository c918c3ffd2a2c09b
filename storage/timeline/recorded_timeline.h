// The events of a recording, which adds its few trial by trial as plain rows.
#pragma once

#include <memory>
#include <vector>

#include "storage/database/database.h"
#include "storage/timeline/activity.h"

namespace opscope::storage {

/// In the order in which they were written.
std::vector<Activity> activities_of(Database& file, int build_id, int trial, int run);

/// A database in memory, whose first timeline has the build's sampled runs one after the other.
std::unique_ptr<Database> paged_recording(Database& file, int build_id);

}  // namespace opscope::storage

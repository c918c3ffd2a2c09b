// Finds what makes one build slower than another, by measuring the baseline with one change at a
// time.
#pragma once

#include "profiler/recording/recorder.h"

namespace opscope::profiler {

/// For the two builds, and for each round of hybrids.
inline constexpr double kExplainSeconds = 12;

/// Records the request's two builds of one case, and saves an `Explanation` with them. If there are
/// patterns in `nodes`, only the changes of those nodes are tried.
RecordOutcome explain(const RecordRequest& request, const std::vector<std::string>& nodes,
                      const std::atomic<bool>& cancel,
                      const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler

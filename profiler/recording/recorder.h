// Records a profile: prepares every case, and records them one after another.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "profiler/request/request.h"
#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

struct Progress {
    double fraction = 0;  ///< of the whole recording
    std::string stage;
    double seconds_left = 0;  ///< at most, or infinite where there is no limit
    std::vector<std::pair<std::string, Estimate>> estimates;  ///< provisional, by candidate
    std::string warning;  ///< if not empty, it is all that this call has to tell
};

struct RecordOutcome {
    fs::path path;  ///< FILE.partial if a failed or stopped recording left an older FILE in place
    std::vector<std::string> failures;  ///< one for each lost build or model, and for such a stop
    bool bad_input = false;  ///< whether there are failures, and the input is to blame for all
};

/// Throws, and leaves no file, if not one trial could be finished. Setting `cancel` stops the
/// recording, and leaves an unfinished profile. `on_progress` is called while no worker runs.
/// Of several models, one that cannot be read or run is a failure, and the others are recorded.
RecordOutcome record(const RecordRequest& request, const std::atomic<bool>& cancel,
                     const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler

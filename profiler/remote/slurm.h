// Records the cases as a job array of Slurm's, through a folder that all nodes see.
#pragma once

#include "profiler/remote/place.h"

namespace opscope::profiler {

RecordOutcome record_on_slurm(const Place& place, const RecordRequest& request,
                              const std::atomic<bool>& cancel,
                              const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler

// Records on another machine through the user's own OpenSSH. The whole recorder runs there.
#pragma once

#include "profiler/remote/place.h"

namespace opscope::profiler {

RecordOutcome record_over_ssh(const Place& place, const RecordRequest& request,
                              const std::atomic<bool>& cancel,
                              const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler

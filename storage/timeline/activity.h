// What a GPU did in one run of a recording, and the calls that asked for it.
#pragma once

#include <string>

#include "storage/timeline/timeline.h"

namespace opscope::storage {

struct Activity {
    EventKind kind = EventKind::Kernel;
    std::string name;
    int64_t stream = -1;   ///< -1 for a call, which the host makes
    Properties details;    ///< such as the grid, or the bytes of a copy
    int op = -1;           ///< the operator that it belongs to, if that is known
    int64_t start_ns = 0;  ///< from the start of its run
    int64_t duration_ns = 0;
    int launcher = -1;  ///< the position of its call among the run's activities

    bool operator==(const Activity&) const = default;
};

}  // namespace opscope::storage

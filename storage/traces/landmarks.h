// Looks through a trace for something that happens once in each iteration.
#pragma once

#include <utility>

#include "storage/traces/iterations.h"

namespace opscope::storage {

enum class Landmark : uint8_t {
    Export,      ///< the runs of an export of ours
    Profiler,    ///< a profiler's own marks
    Step,        ///< a range whose name speaks of steps
    Repetition,  ///< one sequence of calls, over and over
    Loader,      ///< PyTorch's range for fetching a batch
    Optimizer,   ///< PyTorch's range for updating the weights
    Range,       ///< any other range that recurs
    None,        ///< all the work is one window
};

/// The windows are the landmarks themselves, which may be a small part of each iteration.
std::pair<Iterations, Landmark> find_landmarks(Trace& trace);

}  // namespace opscope::storage

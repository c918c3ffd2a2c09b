// Finds the processes of a trace that run the same program beside the one that is measured.
#pragma once

#include "storage/traces/iterations.h"

namespace opscope::storage {

/// Adds all their threads and streams to `found.other_tracks`. A process is another rank if it
/// marks iterations of its own, or makes nearly the same calls at the same time.
void add_other_ranks(Trace& trace, Iterations& found);

}  // namespace opscope::storage

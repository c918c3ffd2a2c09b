// The one pass that gives each event of a trace its operator, its launcher and its iteration.
#pragma once

#include "storage/timeline/writer.h"
#include "storage/traces/import.h"
#include "storage/traces/trace.h"

namespace opscope::storage {

/// Writes the events to `timeline`, and gives the build that they make, with its trials. Adds
/// to the trace's warnings.
Build attribute(Trace& trace, TimelineWriter& timeline, const ImportProgress& progress);

}  // namespace opscope::storage

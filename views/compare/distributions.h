// The spread of each side's times, as a histogram over a box from quartile to quartile.
#pragma once

#include "views/plot/plot.h"
#include "views/workspace/pairing.h"

namespace opscope::views {

/// Of the summed time of the row's operators in each profiled burst, or without a row, of the
/// latency of each unprofiled run.
Plot::Draw distributions_drawing(const Pairing& pairing, const profiler::OperatorRow* row);

}  // namespace opscope::views

// The worker's side of the protocol, for the built-in engine.
#pragma once

namespace opscope::profiler {

/// Answers requests on the socket until the recorder closes it.
void serve(int descriptor);

}  // namespace opscope::profiler

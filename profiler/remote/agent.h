// The far side of `--on`, which `opscope agent` runs.
#pragma once

namespace opscope::profiler {

/// Serves one SSH connection on the standard streams: takes the files, starts the recording or
/// finds it running, tells its progress, and hands back the profile. The recording outlives the
/// connection.
void serve_connection();

}  // namespace opscope::profiler

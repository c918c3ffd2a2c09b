// What a profile says of what was measured, and by which program.
#pragma once

#include "profiler/request/request.h"

namespace opscope::profiler {

/// "opscope 0.1.0 (0123456789ab)"
std::string version_line();

/// In UTC, as a profile gives the time at which it was started.
std::string present_time();

/// For `Profile::recording`: the commits, the label, the hashes of the data, and each `AskedBuild`.
storage::Properties identity_of(const RecordRequest& request);

/// A build as the user wrote it. The options in force also depend on the machine and the version.
struct AskedBuild {
    storage::Properties keys;  ///< without those that name a file
    std::string worker_hash;   ///< of the files in its worker's command; empty if it has none
};

/// Of an older profile, or of a trace, it is a guess from the options in force.
AskedBuild asked_build(const storage::Profile& profile, const storage::Build& build);

}  // namespace opscope::profiler

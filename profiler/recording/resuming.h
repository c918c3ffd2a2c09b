// Whether a profile was recorded by the same request, so that trials may be added to it.
#pragma once

#include "profiler/request/request.h"

namespace opscope::profiler {

/// A short hash for each part of the request, as "builds=5f0c21aa data=...". It shows no path.
std::string fingerprint(const RecordRequest& request);

/// Throws, and names what differs, unless both were made by one request, program and machine.
void require_same_request(const fs::path& path, const storage::Profile& earlier,
                          const storage::Profile& present);

/// Throws unless the case has the same inputs and model files as before. Where its builds have
/// been rehearsed, they must also run the same operators with the same libraries.
void require_same_case(const fs::path& path, const storage::Case& earlier,
                       const storage::Case& present);

/// Ends each refusal.
inline constexpr const char* kResumeRemedy =
    "repeat the command that made it, or record anew without --resume";

}  // namespace opscope::profiler

// Turns other profilers' files into a profile. docs/traces.md describes what is read, and how.
#pragma once

#include <functional>
#include <span>

#include "common/files.h"
#include "storage/profile.h"

namespace opscope::storage {

/// Is told the share of the work that is done. It may throw to cancel.
using ImportProgress = std::function<void(double)>;

/// Writes one case, with a build for each trace, to `output`: an empty file, or none. Its warnings
/// say what was lost.
void import_traces(std::span<const fs::path> traces, const fs::path& output,
                   const ImportProgress& progress = {});

/// Whether the file's first bytes are a profile's. Any other file may be a trace.
bool is_profile(const fs::path& path);

/// The option of an imported build that names the kind of its trace.
inline constexpr const char* kTraceOption = "trace";

/// Such a build has only profiled runs, and was never interleaved with another.
inline bool is_imported(const Build& build) {
    return build.options.contains(kTraceOption);
}

}  // namespace opscope::storage

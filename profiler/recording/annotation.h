// Adds the result of a search to the profile that confirms it.
#pragma once

#include "profiler/protocol/protocol.h"
#include "storage/file/writer.h"

namespace opscope::profiler {

/// `profile` is what the file holds.
inline void annotate(const fs::path& path, const storage::Profile& profile, const char* key,
                     const Json& result, const std::vector<std::string>& warnings = {}) {
    storage::Properties recording = profile.recording;
    recording[key] = storage::json_text(result);
    storage::ProfileWriter writer(path);
    writer.set_recording(recording);
    for (const std::string& warning : warnings) {
        writer.add_warning(warning);
    }
}

}  // namespace opscope::profiler

// Whether a profile was recorded by the same request, so that trials may be added to it.
#pragma once

#include <optional>

#include "profiler/recording/programs.h"

namespace opscope::profiler {

/// How far the trials of a case have come. It is saved with each of them.
struct Checkpoint {
    int case_id = 0;
    double seconds = 0;           ///< of the case's budget that are spent
    storage::Properties kernels;  ///< `KernelChoices::chosen`
};

/// What a profile keeps for the sake of --resume. It shows no path.
struct ResumeState {
    storage::Properties request;        ///< a short hash for each part, such as "builds"
    std::vector<std::string> programs;  ///< `Programs::hashes`
    std::optional<Checkpoint> unfinished;

    /// From and to `Profile::recording`. A profile without one is refused by its `path`.
    static ResumeState read(const storage::Properties& recording, const fs::path& path);
    void write(storage::Properties& recording) const;
};

storage::Properties fingerprint(const RecordRequest& request);

/// Throws, and names what differs, unless one request, the same programs and one machine made both.
void require_same_request(const fs::path& path, const storage::Profile& earlier,
                          const storage::Profile& present, Programs& programs);

/// Throws unless the case has the same inputs and model files as before, and the versions that its
/// builds know so far. Once rehearsed, they must also run the same operators with the same options.
void require_same_case(const fs::path& path, const storage::Case& earlier,
                       const storage::Case& present);

}  // namespace opscope::profiler

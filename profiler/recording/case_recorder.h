// Records one case: rehearses each build, runs interleaved trials, and writes each as it ends.
#pragma once

#include <map>

#include "profiler/recording/profile_file.h"
#include "profiler/recording/recorder.h"
#include "profiler/recording/workload.h"

namespace opscope::profiler {

/// What the cases of one recording share.
struct RecordingState {
    const RecordRequest* request = nullptr;
    const std::atomic<bool>* cancel = nullptr;
    ProfileFile file;
    std::vector<std::string> failures;  ///< one for each build or model that was lost
    std::map<storage::Properties, storage::Figures> ceilings;  ///< by threads and device
    FileHashes hashes;
    std::map<std::vector<std::string>, storage::Properties> versions;  ///< by who runs a build

    [[nodiscard]] bool has_many_models() const {
        return request->experiments.size() > 1 || request->experiments.at(0).models.size() > 1;
    }
};

/// Requires the file's case to be this workload's, and notes the builds that had failed in it.
void check_earlier_case(RecordingState& state, const Workload& workload);

/// Begins the case, or takes it up where it was cut short. A build that fails is noted, and the
/// others go on. `on_progress` gets fractions of this case.
void record_case(RecordingState& state, const Workload& workload,
                 const std::function<void(Progress)>& on_progress);

/// Marks every build of the case as failed, whether or not `record_case` had begun it.
void abandon_case(RecordingState& state, const Workload& workload, const std::string& cause);

}  // namespace opscope::profiler

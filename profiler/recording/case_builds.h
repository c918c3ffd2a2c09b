// The builds of one case, of which each may fail without the others.
#pragma once

#include <functional>
#include <map>

#include "profiler/recording/kernel_choices.h"
#include "profiler/recording/profile_file.h"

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

class CaseBuilds {
public:
    CaseBuilds(RecordingState& shared, const Workload& workload);

    [[nodiscard]] RecordingState& shared() const { return *shared_; }
    [[nodiscard]] const Workload& workload() const { return *workload_; }
    [[nodiscard]] std::vector<BuildRunner>& runners() { return runners_; }
    [[nodiscard]] KernelChoices& kernel_choices() { return kernel_choices_; }
    /// With the builds as they are now.
    [[nodiscard]] storage::Case present_case();

    /// Does nothing for a build that has failed. If its worker fails now, that is noted.
    void attempt(BuildRunner& runner, const std::function<void(BuildRunner&)>& work);
    /// Throws unless the programs and the models are as they were, since each trial reads them
    /// anew.
    void require_same_files();
    /// Requires the file's case to be this one, and notes the builds that had failed in it.
    void check_earlier(const storage::Case& earlier);

private:
    void note_failure(const storage::Build& build, std::string_view words);
    const storage::Properties& versions_of(BuildRunner& runner);

    RecordingState* shared_;
    const Workload* workload_;
    std::vector<BuildRunner> runners_;
    KernelChoices kernel_choices_;
};

}  // namespace opscope::profiler

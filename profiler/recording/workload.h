// A case's model and inputs, which a worker makes and saves so that every build gets the same.
#pragma once

#include <atomic>
#include <memory>

#include "profiler/launch/worker.h"
#include "profiler/request/labels.h"
#include "profiler/request/request.h"

namespace opscope::profiler {

struct Workload {
    const Experiment* experiment = nullptr;
    std::string model;  ///< what workers load, which may be a file that was written for them
    fs::path folder;    ///< of its files
    Json input_files;
    /// Another size of the same sweep, which a worker meets first when builds name the key `batch`.
    Json earlier_input_files;
    std::shared_ptr<const Labels> labels;
    Json labelled_batches;  ///< each has `inputs` and a count of `samples`
    /// The user's, or a folder that the worker wrote, or empty for the inputs themselves.
    std::string calibration_data;
    bool calibrated_on_judged = false;  ///< whether that has samples which are timed or scored
    storage::Case header;               ///< without builds
    std::vector<std::string> warnings;
    std::map<std::string, fs::path> converted;  ///< the files of other runtimes' builds, by name

    /// The build as its worker runs it.
    [[nodiscard]] BuildSpec to_run(const BuildSpec& spec) const;
};

/// The files are saved in a new folder under `scratch`.
Workload prepare_workload(const RecordRequest& request, const Experiment& experiment,
                          const std::string& model, const Dims& dims, const fs::path& scratch,
                          const std::atomic<bool>& cancel);

/// The request that loads a build, without what it takes from the case's workload.
Json load_request(const BuildSpec& spec, const std::string& model, const fs::path& scratch,
                  uint64_t seed);

fs::path new_folder(const fs::path& parent);

}  // namespace opscope::profiler

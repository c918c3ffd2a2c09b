// One build of one case, as the recorder drives it: first a rehearsal, then the trials.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "profiler/recording/accuracy.h"
#include "profiler/recording/request.h"
#include "profiler/workers/worker.h"
#include "storage/writer.h"

namespace opscope::profiler {

/// A case whose inputs a worker has made and saved, so that every build gets the same.
struct Workload {
    std::string model;
    Json input_files;
    storage::Case header;  ///< without builds
    std::vector<std::string> warnings;
};

/// The inputs are saved in a new folder under `scratch`.
Workload prepare_workload(const RecordRequest& request, const std::string& model, const Dims& dims,
                          const fs::path& scratch, const std::atomic<bool>& cancel);

/// What the rehearsal finds out.
struct Rehearsal {
    std::vector<SavedOutput> outputs;
    std::vector<std::string> warnings;
    double startup_seconds = 0;  ///< what each trial will spend before its first round
    double run_seconds = 0;
};

class Contestant {
public:
    Contestant(const RecordRequest& request, const Workload& workload, const BuildSpec& spec,
               const std::atomic<bool>& cancel);

    [[nodiscard]] storage::Build& build() { return build_; }
    [[nodiscard]] bool has_failed() const { return !build_.failure.empty(); }

    /// Calibrates, loads and runs once, outside any trial. It fills in the build's graph, and for a
    /// quantized build the error against f32.
    Rehearsal rehearse(const fs::path& scratch);

    /// Starts a fresh worker, and warms it up.
    void begin_trial(int number);
    void run_burst(int round, bool profiled, int runs);
    /// Ends the worker. The record has the events of the median and the slowest profiled run.
    storage::TrialRecord end_trial();
    void end_worker() { worker_.reset(); }

private:
    struct ProfiledRun {
        int run = 0;
        int64_t latency_ns = 0;
        std::vector<storage::Event> events;
    };

    void start_worker();
    std::vector<int64_t> run(int count);
    std::vector<SavedOutput> save_outputs(const fs::path& scratch);
    void read_description(Rehearsal& rehearsal);
    [[nodiscard]] std::vector<storage::Event> read_events(const Json& flat) const;

    const RecordRequest* request_;
    const BuildSpec* spec_;
    const std::atomic<bool>* cancel_;
    Json load_;  ///< the request that loads this build
    storage::Build build_;
    std::unique_ptr<Worker> worker_;
    storage::Trial trial_;
    int runs_so_far_ = 0;
    std::vector<ProfiledRun> profiled_runs_;
};

}  // namespace opscope::profiler

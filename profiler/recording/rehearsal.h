// What the recorder learns of a build outside any trial: its graph, its speed, and its accuracy.
#pragma once

#include <functional>

#include "profiler/analysis/error.h"
#include "profiler/recording/build_runner.h"

namespace opscope::profiler {

/// Fills in the runner's build. Its tensors stay on disk while this lives.
class Rehearsal {
public:
    explicit Rehearsal(BuildRunner& runner) : runner_(&runner) {}

    /// Calibrates, loads and runs. A quantized build is also set against itself in f32. The worker
    /// stays, for `judge`.
    void run();

    /// Gives the other build its errors against this one.
    void judge(Rehearsal& other);

    /// Runs every labelled batch, and tells `on_progress` how many samples are done.
    void score(const std::function<void(int64_t)>& on_progress);

    [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
    /// What each trial will spend before its first round.
    [[nodiscard]] double startup_seconds() const { return startup_seconds_; }
    [[nodiscard]] double run_seconds() const { return run_seconds_; }
    /// What a profiled burst spends before its first run.
    [[nodiscard]] double burst_seconds() const { return burst_seconds_; }

private:
    struct Results {
        std::vector<SavedOutput> outputs;
        Json tensors = Json::array();  ///< of every operator, if the worker can save them
    };

    void describe();
    void read_figures();
    std::vector<SavedOutput> save_outputs(const fs::path& folder);
    Results save_results(bool of_operators);
    /// `reference` is what the present worker has saved.
    void set_against(const Results& reference, const std::string& name, Rehearsal& judged);

    BuildRunner* runner_;
    TemporaryFolder scratch_;
    Results results_;
    std::vector<std::string> warnings_;
    double startup_seconds_ = 0;
    double run_seconds_ = 0;
    double burst_seconds_ = 0;
};

}  // namespace opscope::profiler

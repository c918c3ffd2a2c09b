// What the recorder learns of a build outside any trial: its graph, its speed, and its accuracy.
#pragma once

#include <functional>

#include "profiler/analysis/error.h"
#include "profiler/recording/kernel_choices.h"
#include "profiler/recording/schedule.h"

namespace opscope::profiler {

/// Fills in the runner's build. Its tensors stay on disk while this lives.
class Rehearsal {
public:
    /// By a model's file. Those that one build has asked for serve the others.
    using SourceNodes = std::map<std::string, Json>;

    Rehearsal(BuildRunner& runner, SourceNodes& nodes) : runner_(&runner), nodes_(&nodes) {}

    /// Calibrates, loads and runs. A quantized build is also set against itself in f32. The
    /// runner's instance must have started, and stays for `judge`, which with `saves_tensors` has
    /// each operator's result.
    void run(bool saves_tensors, KernelChoices& choices);

    /// Gives the other build its errors against this one.
    void judge(Rehearsal& other);

    /// Runs every labelled batch, and tells `on_progress` how many samples are done.
    void score(const std::function<void(int64_t)>& on_progress);

    [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
    [[nodiscard]] const BuildCosts& costs() const { return costs_; }

private:
    struct Results {
        std::vector<SavedOutput> outputs;
        Json tensors = Json::array();  ///< of every operator, if the worker can save them
    };

    void describe();
    void read_figures();
    /// `helper` is a worker that no build is timed in.
    void rank_layers(Worker& helper);
    std::vector<SavedOutput> save_outputs(const fs::path& folder);
    Results save_results(bool of_operators);
    /// `reference` is what the present worker has saved.
    void set_against(const Results& reference, const std::string& name, Rehearsal& judged);

    BuildRunner* runner_;
    SourceNodes* nodes_;
    TemporaryFolder scratch_;
    Results results_;
    std::vector<std::string> warnings_;
    BuildCosts costs_;
};

}  // namespace opscope::profiler

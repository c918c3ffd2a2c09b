// Runs mixes for the search: on the runtime where the model will run, and for single layers, which
// are many, in one process of the built-in engine.
#pragma once

#include "profiler/recording/conversion.h"
#include "profiler/tune/arithmetics.h"
#include "profiler/tune/measure.h"

namespace opscope::profiler {

/// Some batches, and the files of the original's outputs for them.
struct TestSet {
    std::vector<Batch> batches;
    std::vector<Json> originals;
};

class Evaluator {
public:
    /// The workload's experiment has the one build that all mixes start from. Its calibration data
    /// must be in place before any mix is asked for.
    Evaluator(const TuneRequest& request, const Workload& workload,
              std::vector<engine::SourceNode> sources, const std::atomic<bool>& cancel);

    [[nodiscard]] const std::vector<LayerGroup>& groups() const { return groups_; }
    [[nodiscard]] Probe& original() { return original_; }
    [[nodiscard]] Conversions& conversions() { return conversions_; }

    [[nodiscard]] BuildSpec build_of(const Picks& picks) const;
    Probe start(const Picks& picks);
    /// Runs the file that --save would write, where that rounds more than the build does.
    Probe start_as_saved(const Picks& picks);

    TestSet on_runtime(std::vector<Batch> batches);
    std::vector<SampleError> errors(Probe& mix, const TestSet& set) const;
    /// Those of the original itself.
    [[nodiscard]] std::vector<SampleError> no_errors(const TestSet& set) const;

    TestSet on_engine(std::vector<Batch> batches);
    /// For a set that is `on_engine`.
    std::vector<SampleError> errors(const Picks& picks, const TestSet& set);

private:
    [[nodiscard]] Json engine_request(const char* kind, const BuildSpec& spec) const;
    Probe start_file(const BuildSpec& build);
    const Json& calibration();
    std::vector<Json> evaluate(const Picks& picks, const std::vector<Batch>& batches,
                               const fs::path& folder);
    void add_errors(const TestSet& set, size_t batch, const Json& outputs,
                    std::vector<SampleError>& errors) const;

    const TuneRequest* request_;
    const Workload* workload_;
    const std::atomic<bool>* cancel_;
    BuildSpec base_;
    std::vector<engine::SourceNode> sources_;
    Worker engine_;
    Conversions conversions_;
    Probe original_;
    std::vector<LayerGroup> groups_;
    Json calibration_;
    bool engine_has_ranges_ = false;
    fs::path last_file_;
};

}  // namespace opscope::profiler

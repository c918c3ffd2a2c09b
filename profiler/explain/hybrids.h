// Builds the baseline with some of the candidate's changes, and measures the whole model.
#pragma once

#include "profiler/explain/changes.h"
#include "profiler/recording/recorder.h"
#include "profiler/recording/workload.h"

namespace opscope::profiler {

/// What became of one hybrid.
struct HybridResult {
    Estimate change;       ///< against the baseline, with a verdict that is corrected for its round
    std::string obstacle;  ///< if it could not be measured
};

class Hybrids {
public:
    /// `tolerance` is the smallest change that counts as a cause.
    Hybrids(const RecordRequest& request, double tolerance, const std::atomic<bool>& cancel,
            const std::function<void(const Progress&)>& on_progress);

    [[nodiscard]] const BuildSpec& baseline() const { return builds_[0]; }
    [[nodiscard]] const BuildSpec& candidate() const { return builds_[1]; }
    [[nodiscard]] int count() const { return count_; }

    /// Where the candidate's model differs. Throws if either is no ONNX model that the engine runs.
    std::vector<NodeChange> regions(const Comparison& comparison);

    /// The baseline with that change.
    BuildSpec build_with(const NodeChange& change);

    /// One ordinary recording of the baseline and the builds that `make` gives, which may throw.
    std::vector<HybridResult> measure(size_t count, const std::function<BuildSpec(size_t)>& make);

private:
    std::vector<Estimate> record_beside_baseline(const std::vector<BuildSpec>& hybrids);

    RecordRequest request_;
    double tolerance_;
    std::vector<BuildSpec> builds_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    TemporaryFolder scratch_;
    std::optional<Worker> grafter_;
    std::string grafted_model_;
    int count_ = 0;
};

}  // namespace opscope::profiler

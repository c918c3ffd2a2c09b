// The user's data in three parts, so that no sample judges what it has helped to choose.
#pragma once

#include <set>

#include "engine/graph/graph.h"
#include "profiler/protocol/protocol.h"
#include "profiler/request/labels.h"
#include "profiler/tune/tune.h"

namespace opscope::profiler {

struct Batch {
    Json inputs;          ///< their files
    engine::Tensor mask;  ///< (samples, positions), if the model takes one
    int64_t rows = 1;
    int64_t samples = 1;           ///< the rows that are no filling
    std::vector<size_t> left_out;  ///< those of them that calibrate too, in rising order
    std::shared_ptr<const Labels> labels;
    /// Outputs that do not grow with the mask, and so are no sequences even where they are as long.
    std::set<size_t> fixed_outputs;
};

/// In a seeded order, a fifth calibrates, and the rest is halved between the search and the
/// judging.
class SampleSplit {
public:
    SampleSplit(const engine::Graph& graph, const TuneRequest& request, fs::path folder,
                const std::atomic<bool>& cancel);

    /// The folder of the batch that is timed.
    [[nodiscard]] fs::path timed() const { return folder_ / "timed/0"; }

    /// Of a batch.
    [[nodiscard]] int64_t rows() const { return samples_.front(); }

    /// Each saves up to `most` batches of its part, and is called once.
    [[nodiscard]] std::string calibration(size_t most) const;
    [[nodiscard]] std::vector<Batch> for_search(size_t most) const { return saved(0, most); }
    [[nodiscard]] std::vector<Batch> for_judging(size_t most) const { return saved(1, most); }

private:
    [[nodiscard]] std::vector<size_t> calibrating_rows(size_t batch) const;
    void set_aside_calibrating(const engine::Graph& graph);
    [[nodiscard]] std::vector<Batch> saved(size_t half, size_t most) const;

    fs::path folder_;
    std::string given_calibration_;
    std::set<uint64_t> calibrating_hashes_;  // of its samples
    std::set<size_t> fixed_outputs_;
    std::vector<engine::Tensors> batches_;
    std::vector<int64_t> samples_;  // in each
    std::optional<Labels> labels_;
    std::vector<size_t> order_;
    size_t calibrating_ = 0;  // the first of that order
};

}  // namespace opscope::profiler

// Chooses the range of each activation that a build quantizes, from f32 runs.
#pragma once

#include "engine/passes/passes.h"

namespace opscope::engine {

/// By the build's `calibration`, on as many of the batches as its `calibration_batches` allows.
Ranges calibrate(const Graph& graph, Options options, std::span<const Tensors> batches);

/// Likewise for some f32 values of the model's main graph, each with whether its channels are
/// wanted.
Ranges calibrate_values(Graph graph, const std::map<ValueId, bool>& wanted, const Options& options,
                        std::span<const Tensors> batches);

/// A tensor's values, counted in equal bins that lie evenly around zero.
class Histogram {
public:
    /// `range` holds every value that will be added.
    explicit Histogram(const Range& range);

    void add(std::span<const float> values);

    /// Leaves out 0.01% of the values at each end.
    [[nodiscard]] Range by_percentile() const;
    /// Clips where the int8 levels lose the least information, by the Kullback-Leibler divergence.
    [[nodiscard]] Range by_entropy(Quantization mode) const;

private:
    static constexpr int kHalf = 4000;
    static constexpr int kBins = 2 * kHalf + 1;

    [[nodiscard]] int bin_of(float value) const;
    [[nodiscard]] Range spanning(int first, int last) const;

    Range range_;
    double width_;
    std::vector<double> counts_;  // without the exact zeros, which every range holds exactly
    double zeros_ = 0;
};

}  // namespace opscope::engine

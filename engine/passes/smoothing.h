// smooth=STRENGTH: moves the outliers of a layer's data into its weights. With a factor f for each
// channel, x W is (x f)(W / f), and both of those round better than an x with a few large channels.
#pragma once

#include "engine/passes/passes.h"

namespace opscope::engine {

/// The weights of a product, as they are stored.
struct WeightMatrix {
    Tensor stored;
    bool transposed = false;  ///< whether they are (columns, depth)

    [[nodiscard]] int64_t depth() const { return stored.shape()[transposed ? 1 : 0]; }
    /// As (depth, columns), and with each row divided by its factor, if there are any.
    [[nodiscard]] Tensor upright(const Tensor& factors = {}) const;
};

/// For a tensor whose `range` has its channels. The `readers` are all products that read it,
/// whatever their keys, so that they share one conversion and no layer's key changes another.
Tensor smoothing_factors(const Range& range, std::span<const WeightMatrix> readers, float strength);

/// Of the tensor times the factors.
Range smoothed_range(const Range& range, const Tensor& factors);

/// Whether a product with these options has its data smoothed.
bool is_smoothed(const Options& options);

/// An attribute of the Mul nodes that `smooth_outliers` adds.
inline constexpr const char* kSmooths = "smooths";

/// Gives `ranges` with those of the new tensors.
Ranges smooth_outliers(Graph& graph, const Options& options, Ranges ranges,
                       DerivedConstants& derived);

}  // namespace opscope::engine

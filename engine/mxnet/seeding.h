// Weights for a symbol that comes without them, scaled so that activations stay near 1.
#pragma once

#include "engine/mxnet/symbol_file.h"
#include "engine/ops/expansion.h"

namespace opscope::engine::mxnet {

/// Follows the mean and the variance of the activations through the model, and gives each product
/// the attribute `__gain__`: what its weights must amplify by for a result of the right size.
void choose_gains(SymbolFile& file);

struct Spread {
    float mean = 0;
    float deviation = 0;
};

inline constexpr Spread kNearZero{0, 0.05F};
inline constexpr Spread kNearOne{1, 0.05F};

/// For the weights of a node that sums `terms` products for each result.
Spread product_spread(const Expansion& node, int64_t terms);

/// An input that holds weights, as `dtype`. It is seeded if it is open, and must have this shape.
Symbol parameter(const Expansion& node, size_t input, const Shape& shape, Spread spread,
                 DType dtype);

/// For a variable that no operator knows the shape of: by its initializer, or else by its name.
Tensor seeded_variable(const FileNode& variable, const Shape& shape);

}  // namespace opscope::engine::mxnet

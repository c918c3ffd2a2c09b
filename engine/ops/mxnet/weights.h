// An operator's weights, which it seeds where the symbol came without them.
#pragma once

#include "engine/ops/expansion.h"

namespace opscope::engine::mxnet {

inline constexpr uint64_t kSeed = 0;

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

}  // namespace opscope::engine::mxnet

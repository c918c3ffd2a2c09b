// The internal operators that keep a tensor in levels of eight bits between two int8 layers.
#pragma once

#include "engine/ops/operator.h"

namespace opscope::engine {

/// Any function of one level, as a second input with an entry for each value of a byte.
inline constexpr const char* kLookUp = "LookUp";
/// The sum, or with the attribute `multiplies` the product, of two tensors of one shape. The
/// attributes `scales` and `zeros` are those of both inputs and of the result, whose type is `to`.
inline constexpr const char* kCombineLevels = "CombineLevels";
/// The same for an image, and a tensor with one value for each of its items and channels.
inline constexpr const char* kGateLevels = "GateLevels";
/// MaxPool, with its attributes.
inline constexpr const char* kMaxPoolLevels = "MaxPoolLevels";
/// The f32 mean over an image's pixels, by `scales` and `zeros`, in the given `shape`.
inline constexpr const char* kMeanOfLevels = "MeanOfLevels";
/// The least and the greatest of all elements of an f32 tensor, as two results.
inline constexpr const char* kExtremes = "Extremes";

}  // namespace opscope::engine

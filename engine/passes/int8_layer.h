// The arithmetic of an int8 layer. With activation scale s, shift z and a column's weight scale w:
//   q = saturate(round(x s) + z),   y = (sum q W8 + round(b s w) - z sum W8) / (s w)
#pragma once

#include <optional>

#include "engine/passes/passes.h"

namespace opscope::engine {

/// Half of int32's range is for the bias, and half for the sum of the products.
inline constexpr int64_t kHalfOfInt32 = int64_t{1} << 30;
inline constexpr int64_t kLongestInt8Sum = kHalfOfInt32 / (int64_t{255} * 127);

/// The range is widened to hold zero, so that zero is exact.
Levels activation_levels(const Range& range, Quantization mode);

struct Int8Layer {
    Tensor weights;
    Tensor bias;    ///< i32, with the shift folded in
    Tensor scales;  ///< from each column's sum to f32
    /// Whether some input would take a sum past 2^24, where a library's detour through f32 rounds.
    bool long_sums = false;
    bool rescaled = false;  ///< whether weights were made coarser, so that the bias fits
};

/// `weights` is (depth, columns), and `bias` need not exist. Nothing if either is not finite.
std::optional<Int8Layer> quantize_layer(const Tensor& weights, const Tensor& bias, Levels input,
                                        const Options& options);

}  // namespace opscope::engine

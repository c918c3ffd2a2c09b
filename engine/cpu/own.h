// The project's own products, convolutions and attention. choice.h says which of them runs.
#pragma once

#include <optional>

#include "engine/cpu/backend.h"

namespace opscope::engine::own {

/// Nothing for a problem that is left to the back end.
std::optional<Kernel> product(const Product& problem);
std::optional<Kernel> convolution(const Convolution& problem);

/// With a result of bf16, for a problem whose method `can_narrow`.
Kernel narrowing_product(const Product& problem, const Options& options);
Kernel narrowing_convolution(const Convolution& problem, const Options& options);

/// By the direct method or Winograd's, into some of the channels of an image that has `channels`.
Kernel convolution_into(const Convolution& problem, int64_t channels);

/// A depthwise convolution or a maximum over a window, with a direct convolution before it, a
/// pointwise one after it, or both.
struct Chain {
    std::optional<Convolution> head;
    Convolution middle;  ///< without weights, it is the maximum
    std::optional<Convolution> tail;
};

/// It gets each layer's buffers, in their order, and neither reads nor writes those between them.
struct ChainKernel {
    std::function<void(std::span<const Buffers>)> run;
    size_t scratch_bytes = 0;
};

/// What a band's rows may take of the smallest second cache in use, beside the weights.
inline constexpr int64_t kBandBytes = 192 << 10;

/// Takes a band of rows through all the layers, so that their results stay in a core's own cache.
ChainKernel in_bands(const Chain& chain);

/// softmax(queries x keys x scale + mask) x values, for each item of a batch and each head.
struct Attention {
    /// In elements, along the batch, the heads, the rows and the columns.
    using Strides = std::array<int64_t, 4>;

    int64_t batch = 0;
    int64_t heads = 0;
    int64_t queries = 0;
    int64_t keys = 0;
    int64_t depth = 0;    ///< of a query
    int64_t columns = 0;  ///< of a value
    /// The inputs, in this order, and the output. Only the keys, which are (depth, keys), and the
    /// values may have columns that are not side by side.
    Strides query_strides{};
    Strides key_strides{};
    Strides value_strides{};
    Strides mask_strides{};
    Strides out_strides{};
    float scale = 1;
    bool zero_for_nan = false;  ///< for the weights of a query that may see no key
    bool bf16 = false;          ///< whether the operands of both products are rounded to that
};

Kernel attention(const Attention& problem);

}  // namespace opscope::engine::own

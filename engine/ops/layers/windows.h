// Reading and checking the attributes that convolution and pooling share.
#pragma once

#include "engine/cpu/backend.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// A list such as `strides`, whose default is also its least value.
Shape window_list(const Attributes& attributes, std::string_view name, size_t count, int64_t least);

/// `ceil_mode` 1 drops a last window that would start in the padding, and 2 keeps it.
Window read_window(const Attributes& attributes, const TensorType& input, const Shape& kernel,
                   IndexWidth width = IndexWidth::Bits64);

/// Of a ConvTranspose node: the window of the convolution that it is the transpose of.
Window transposed_window(const Expansion& node);

/// What each tap reads for each output pixel, as (batch, channels, taps, pixels). f64 has no
/// kernels of its own for windows, and is computed from these.
Symbol gathered_taps(const Symbol& image, const Window& window, double padding);

/// (batch, channels, the window's output...)
Shape image_shape(int64_t batch, int64_t channels, const Window& window);

/// The sizes of a convolution, without its weights' elements or an epilogue.
Convolution read_convolution(const Attributes& attributes, const TensorType& input,
                             const Shape& weights, IndexWidth width = IndexWidth::Bits64);

}  // namespace opscope::engine

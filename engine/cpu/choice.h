// The one place that chooses among the kernels of a layer. It goes by shapes, the thread count and
// the processor, and never by timing, so that all trials and builds choose alike.
#pragma once

#include "engine/cpu/own.h"

namespace opscope::engine::own {

enum class Method : uint8_t {
    Library,    ///< leaves it to the back end
    Direct,     ///< `TiledProduct`
    Winograd,   ///< with tiles of `winograd_side`
    Depthwise,  ///< 3 x 3 in f32
    Lines,      ///< `DepthwiseLines`
    Dots,       ///< `DotTiles`
    Pairs,      ///< `IntegerTiles`
};

/// A dense layer is a 1 x 1 convolution of one pixel for each row. Its weights keep their order.
Convolution as_convolution(const Product& problem);

Method method_for(const Product& problem);
Method method_for(const Convolution& problem);
/// Of a layer on int8. `may_saturate` allows a product that does so with weights of eight bits.
Method integer_method_for(const Convolution& problem, BackendKind backend, bool may_saturate);

/// Whether the method can write its result as bf16.
inline bool can_narrow(Method method) {
    return method == Method::Lines || method == Method::Dots;
}

/// Whether attention with operands of this type is one own kernel, or the back end's products.
bool fuses_attention(DType operands, BackendKind backend);

/// The side of the output tiles with which Winograd's method should be fastest, or 0 where the
/// direct method should be.
int64_t winograd_side(const Convolution& problem);

/// Whether the chain should be faster in bands than layer by layer.
bool gains_from_bands(const Chain& chain);

}  // namespace opscope::engine::own

// The one place that chooses among the kernels of a layer. An estimate from the shapes and the
// processor ranks the candidates, and the first runs unless the process has been told otherwise.
#pragma once

#include <set>

#include "engine/cpu/own.h"

namespace opscope::engine::own {

enum class Method : uint8_t {
    Library,    ///< leaves it to the back end
    Direct,     ///< `TiledProduct`
    Winograd2,  ///< with output tiles of this side
    Winograd4,
    Depthwise,  ///< 3 x 3 in f32
    Lines,      ///< `DepthwiseLines`
    Dots,       ///< `DotTiles`
    Pairs,      ///< `IntegerTiles`
};

std::string_view method_name(Method method);

/// A problem whose candidates are too close for the estimate.
struct OpenChoice {
    std::vector<Method> candidates;  ///< the estimate's comes first
    std::set<int> sources;           ///< of the nodes that have this problem
};

/// Like the thread pool, it belongs to the process. A problem's key is the same in every process.
/// It covers the shapes, the arithmetic and the thread count, and neither weights nor fusions.
struct KernelChoices {
    /// The names of methods. One that is no candidate for its problem is passed over.
    std::map<std::string, std::string> chosen;
    /// Of the nodes that were prepared since it was last cleared, what `chosen` lacked.
    std::map<std::string, OpenChoice> open;
    std::vector<int> preparing;  ///< the sources of the node that is being prepared, if one is
};

KernelChoices& kernel_choices();

/// A dense layer is a 1 x 1 convolution of one pixel for each row. Its weights keep their order.
Convolution as_convolution(const Product& problem);

/// The library only where no own kernel fits.
Method method_for(const Product& problem);
Method method_for(const Convolution& problem);
/// The library also where the options ask for it, or leave it open and it was found faster.
Method method_for(const Product& problem, const Options& options);
Method method_for(const Convolution& problem, const Options& options);
/// Of a layer on int8. `may_saturate` allows a product that does so with weights of eight bits.
Method integer_method_for(const Convolution& problem, const Options& options, bool may_saturate);

inline bool is_winograd(Method method) {
    return method == Method::Winograd2 || method == Method::Winograd4;
}

/// Whether the method can write its result as bf16.
inline bool can_narrow(Method method) {
    return method == Method::Lines || method == Method::Dots;
}

/// Whether attention with operands of this type is one own kernel, or the back end's products.
bool fuses_attention(DType operands, BackendKind backend);

/// Whether the chain should be faster in bands than layer by layer.
bool gains_from_bands(const Chain& chain);

}  // namespace opscope::engine::own

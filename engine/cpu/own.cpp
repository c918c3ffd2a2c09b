#include "engine/cpu/own.h"

#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/convolutions/winograd.h"
#include "engine/cpu/products/tiled_product.h"

namespace opscope::engine::own {
namespace {

// Otherwise most of each vector would be padding.
bool fills_vectors(int64_t columns) {
    return 2 * columns > simd::tile_shape().lanes;
}

}  // namespace

Method method_for(const Convolution& problem) {
    if (!problem.weights.exists() || problem.operands != DType::F32 || problem.in_channels == 0 ||
        element_count(problem.window.list(&WindowAxis::input)) == 0) {
        return Method::Library;
    }
    if (problem.is_depthwise()) {
        return Depthwise::covers(problem) ? Method::Depthwise : Method::Library;
    }
    if (winograd_side(problem) != 0) {
        return Method::Winograd;
    }
    const bool suits = fills_vectors(problem.out_channels / problem.groups) &&
                       Patches::pads_little(problem.window);
    return suits ? Method::Direct : Method::Library;
}

std::optional<Kernel> product(const Product& problem) {
    if (!problem.weights.exists() || problem.operands != DType::F32 || problem.a_transposed ||
        element_count(problem.b_batch) != 1 || !fills_vectors(problem.columns)) {
        return std::nullopt;
    }
    return packed_kernel("simd:tiled_product", TiledProduct(problem));
}

std::optional<Kernel> convolution(const Convolution& problem) {
    switch (method_for(problem)) {
        case Method::Library: return std::nullopt;
        case Method::Depthwise: return packed_kernel("simd:depthwise_3x3", Depthwise(problem));
        default: return convolution_into(problem, problem.out_channels);
    }
}

Kernel convolution_into(const Convolution& problem, int64_t channels) {
    if (const int64_t side = winograd_side(problem); side != 0) {
        return winograd_convolution(problem, side, channels);
    }
    const TiledProduct tiled(problem, channels);
    return packed_kernel(
        problem.window.is_pointwise() ? "simd:tiled_product" : "simd:direct_convolution", tiled,
        tiled.scratch_bytes());
}

}  // namespace opscope::engine::own

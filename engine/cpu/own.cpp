#include "engine/cpu/own.h"

#include "engine/cpu/choice.h"
#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/convolutions/depthwise_lines.h"
#include "engine/cpu/convolutions/winograd.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/products/tiled_product.h"

namespace opscope::engine::own {
namespace {

template <typename Layer>
Kernel ending_in(DType result, const Layer& layer, const Convolution& problem) {
    const simd::Ending ending{
        .activation = problem.epilogue.activation, .type = result, .width = problem.out_channels};
    const auto run = [=, epilogue = problem.epilogue](const Buffers& io) {
        simd::Ending own = ending;
        own.bias = epilogue.bias ? io.in<float>(kBias) : nullptr;
        own.residual = epilogue.residual ? io.in<float>(kResidual) : nullptr;
        own.out = io.out();
        layer.multiply(io.in(kData), 0, io.scratch, own);
    };
    Kernel kernel = packed_kernel(layer.name(), run, layer.scratch_bytes());
    if (result != DType::F32) {
        kernel.keys.insert(kernel.keys.end(), {"precision", "kernels"});
    }
    return kernel;
}

Kernel dense_on_dots(const Product& problem, DType result) {
    const Convolution layer = as_convolution(problem);
    const FilterStrides strides{.channel = problem.b_transposed ? 1 : problem.columns,
                                .column = problem.b_transposed ? problem.depth : 1};
    return ending_in(result, DotTiles(layer, layer.operands, strides), layer);
}

Kernel on_lines_or_dots(const Convolution& problem, DType result) {
    if (DepthwiseLines::covers(problem)) {
        return ending_in(result, DepthwiseLines(problem, problem.operands), problem);
    }
    const int64_t taps = problem.window.taps();
    const int64_t filter = taps * problem.in_channels / problem.groups;
    const FilterStrides strides{filter * problem.out_channels / problem.groups, 1, taps, filter};
    return ending_in(result, DotTiles(problem, problem.operands, strides), problem);
}

void expect_narrowing(Method method) {
    if (!can_narrow(method)) {
        throw std::logic_error(
            fmt::format("the method '{}' cannot write bf16", method_name(method)));
    }
}

}  // namespace

std::optional<Kernel> product(const Product& problem) {
    switch (method_for(problem)) {
        case Method::Direct: return packed_kernel("simd:tiled_product", TiledProduct(problem));
        case Method::Dots: return dense_on_dots(problem, DType::F32);
        default: return std::nullopt;
    }
}

std::optional<Kernel> convolution(const Convolution& problem) {
    switch (method_for(problem)) {
        case Method::Direct:
        case Method::Winograd2:
        case Method::Winograd4: return convolution_into(problem, problem.out_channels);
        case Method::Depthwise: return packed_kernel("simd:depthwise_3x3", Depthwise(problem));
        case Method::Lines:
        case Method::Dots: return on_lines_or_dots(problem, DType::F32);
        default: return std::nullopt;
    }
}

Kernel narrowing_product(const Product& problem, const Options& options) {
    expect_narrowing(method_for(problem, options));
    return dense_on_dots(problem, DType::BF16);
}

Kernel narrowing_convolution(const Convolution& problem, const Options& options) {
    expect_narrowing(method_for(problem, options));
    return on_lines_or_dots(problem, DType::BF16);
}

Kernel convolution_into(const Convolution& problem, int64_t channels) {
    if (const Method method = method_for(problem); is_winograd(method)) {
        return winograd_convolution(problem, method == Method::Winograd2 ? 2 : 4, channels);
    }
    const TiledProduct tiled(problem, channels);
    return packed_kernel(
        problem.window.is_pointwise() ? "simd:tiled_product" : "simd:direct_convolution", tiled,
        tiled.scratch_bytes());
}

}  // namespace opscope::engine::own

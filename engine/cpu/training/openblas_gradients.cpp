// The gradients of a convolution without oneDNN: products with blocks of patches, or a direct
// depthwise kernel. A patch is in the weights' own order, so that those need no packing.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"
#include "engine/cpu/training/library_gradients.h"

namespace opscope::engine::openblas {
namespace {

struct Sizes {
    explicit Sizes(const Convolution& conv)
        : taps(conv.window.taps()),
          group_in(conv.in_channels / conv.groups),
          group_out(conv.out_channels / conv.groups),
          depth(taps * group_in),
          pixels(conv.batch * conv.window.output_pixels()),
          inputs(conv.batch * element_count(conv.window.list(&WindowAxis::input))),
          block(std::min(pixels, std::max<int64_t>(256, (int64_t{1} << 20) / depth))) {}

    int64_t taps;
    int64_t group_in;
    int64_t group_out;
    int64_t depth;
    int64_t pixels;
    int64_t inputs;
    int64_t block;  // the pixels whose patches are in memory together
};

// Calls `visit(offset in the patches, offset in the image)` for each element of one group's
// patches that lies inside the image. Threads share the channels, since patches overlap.
template <typename Index, typename Visit>
void for_each_element(const Convolution& conv, const Sizes& sizes, Share pixels,
                      const Visit& visit) {
    const auto taps = static_cast<Index>(sizes.taps);
    const auto stride = static_cast<Index>(conv.in_channels);
    parallel_for(sizes.group_in, (pixels.end - pixels.begin) * taps, [&](Share share) {
        for (auto pixel = static_cast<Index>(pixels.begin); pixel < pixels.end; ++pixel) {
            const int64_t patch = (pixel - pixels.begin) * sizes.depth;
            conv.window.for_each_tap(pixel, [&](Index tap, Index input) {
                for (auto c = static_cast<Index>(share.begin); c < share.end; ++c) {
                    visit(patch + c * taps + tap, input * stride + c);
                }
            });
        }
    });
}

template <typename Index>
void data_by_patches(const Convolution& conv, const Sizes& sizes, const Buffers& io) {
    auto* patches = reinterpret_cast<float*>(io.scratch);
    const bool pointwise = conv.window.is_pointwise();
    if (!pointwise) {
        std::fill_n(io.out<float>(), sizes.inputs * conv.in_channels, 0.0F);
    }
    for (int64_t group = 0; group < conv.groups; ++group) {
        const Matrix weights{io.in<float>(1) + group * sizes.group_out * sizes.depth, sizes.depth};
        const float* dy = io.in<float>(0) + group * sizes.group_out;
        auto* dx = io.out<float>() + group * sizes.group_in;
        if (pointwise) {
            multiply(sizes.pixels, sizes.group_out, sizes.depth, {dy, conv.out_channels}, weights,
                     dx, conv.in_channels);
            continue;
        }
        for (int64_t first = 0; first < sizes.pixels; first += sizes.block) {
            const int64_t count = std::min(sizes.block, sizes.pixels - first);
            multiply(count, sizes.group_out, sizes.depth,
                     {dy + first * conv.out_channels, conv.out_channels}, weights, patches,
                     sizes.depth);
            for_each_element<Index>(conv, sizes, {first, first + count},
                                    [&](int64_t from, Index to) { dx[to] += patches[from]; });
        }
    }
}

template <typename Index>
void weights_by_patches(const Convolution& conv, const Sizes& sizes, const Buffers& io) {
    auto* patches = reinterpret_cast<float*>(io.scratch);
    const int64_t filters = sizes.group_out * sizes.depth;
    for (int64_t group = 0; group < conv.groups; ++group) {
        const float* dy = io.in<float>(0) + group * sizes.group_out;
        const float* x = io.in<float>(1) + group * sizes.group_in;
        auto* dw = io.out<float>() + group * filters;
        if (conv.window.is_pointwise()) {
            multiply(sizes.group_out, sizes.pixels, sizes.depth, {dy, conv.out_channels, true},
                     {x, conv.in_channels}, dw, sizes.depth);
            continue;
        }
        float* part = patches + sizes.block * sizes.depth;
        for (int64_t first = 0; first < sizes.pixels; first += sizes.block) {
            const int64_t count = std::min(sizes.block, sizes.pixels - first);
            std::fill_n(patches, count * sizes.depth, 0.0F);
            for_each_element<Index>(conv, sizes, {first, first + count},
                                    [&](int64_t to, Index from) { patches[to] = x[from]; });
            multiply(sizes.group_out, count, sizes.depth,
                     {dy + first * conv.out_channels, conv.out_channels, true},
                     {patches, sizes.depth}, first == 0 ? dw : part, sizes.depth);
            if (first > 0) {
                simd::arithmetic(simd::Arithmetic::Add, dw, 1, part, 1, dw, filters);
            }
        }
    }
}

// The scratch memory holds the weights, or their gradient, as (tap, channel).
template <typename Index, bool OfWeights>
void depthwise(const Convolution& conv, const Sizes& sizes, const Buffers& io) {
    const auto channels = static_cast<Index>(conv.in_channels);
    auto* by_tap = reinterpret_cast<float*>(io.scratch);
    const auto position = [&](int64_t i) { return i % sizes.taps * channels + i / sizes.taps; };
    for (int64_t i = 0; i < sizes.taps * channels; ++i) {
        by_tap[position(i)] = OfWeights ? 0 : io.in<float>(1)[i];
    }
    if constexpr (!OfWeights) {
        std::fill_n(io.out<float>(), sizes.inputs * channels, 0.0F);
    }
    parallel_for(channels, sizes.pixels * sizes.taps / 8, [&](Share share) {
        for (Index pixel = 0; pixel < sizes.pixels; ++pixel) {
            const float* dy = io.in<float>(0) + pixel * channels + share.begin;
            conv.window.for_each_tap(pixel, [&](Index tap, Index input) {
                float* weights = by_tap + tap * channels + share.begin;
                const int64_t at = input * channels + share.begin;
                float* sums = OfWeights ? weights : io.out<float>() + at;
                simd::scale_shift(dy, OfWeights ? io.in<float>(1) + at : weights, sums, sums,
                                  share.end - share.begin);
            });
        }
    });
    for (int64_t i = 0; OfWeights && i < sizes.taps * channels; ++i) {
        io.out<float>()[i] = by_tap[position(i)];
    }
}

template <bool OfWeights>
Kernel gradient_kernel(const Convolution& conv, IndexWidth width) {
    const Sizes sizes(conv);
    const auto run = visit_index(width, [&]<typename Index>(Index) {
        const auto by_patches = OfWeights ? &weights_by_patches<Index> : &data_by_patches<Index>;
        return conv.is_depthwise() ? &depthwise<Index, OfWeights> : by_patches;
    });
    Kernel kernel{.implementation = "openblas:sgemm",
                  .run = [=](const Buffers& io) { run(conv, sizes, io); },
                  .keys = {"backend"}};
    if (conv.is_depthwise()) {
        kernel.implementation = indexed_name("simd:depthwise_grad", width);
        kernel.scratch_bytes = sizes.taps * conv.in_channels * sizeof(float);
        kernel.keys.emplace_back("index");
    } else if (!conv.window.is_pointwise()) {
        kernel.implementation =
            indexed_name(OfWeights ? "openblas:im2col_sgemm" : "openblas:sgemm_col2im", width);
        kernel.scratch_bytes =
            (sizes.block + (OfWeights ? sizes.group_out : 0)) * sizes.depth * sizeof(float);
        kernel.keys.emplace_back("index");
    }
    return kernel;
}

}  // namespace

Kernel convolution_data_gradient(const Convolution& problem, IndexWidth width) {
    return gradient_kernel<false>(problem, width);
}

Kernel convolution_weight_gradient(const Convolution& problem, IndexWidth width) {
    return gradient_kernel<true>(problem, width);
}

}  // namespace opscope::engine::openblas

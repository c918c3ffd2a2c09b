// Convolution without oneDNN: gathered patches times the weights, or a direct depthwise kernel.
#include <algorithm>
#include <cstring>

#include "engine/core/parallel.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine::openblas {
namespace {

template <typename Index>
void convolve_depthwise(const Convolution& conv, const Buffers& io, const float* weights,
                        std::byte* scratch, Share pixels) {
    const auto channels = static_cast<Index>(conv.in_channels);
    const auto** rows = reinterpret_cast<const float**>(scratch);
    const float** taps = rows + conv.window.taps();
    for (auto pixel = static_cast<Index>(pixels.begin); pixel < pixels.end; ++pixel) {
        size_t count = 0;
        conv.window.for_each_tap(pixel, [&](Index tap, Index input) {
            rows[count] = io.in<float>(kData) + input * channels;
            taps[count++] = weights + tap * channels;
        });
        simd::dot_of_rows(rows, taps, count, io.out<float>() + pixel * channels, channels);
    }
}

template <typename Index>
void convolve_patches(const Convolution& conv, const Buffers& io, const float* weights,
                      std::byte* scratch, Share pixels) {
    const auto channels = static_cast<Index>(conv.in_channels);
    const auto group_in = static_cast<Index>(conv.in_channels / conv.groups);
    const int64_t group_out = conv.out_channels / conv.groups;
    const int64_t depth = conv.window.taps() * group_in;
    const int64_t count = pixels.end - pixels.begin;
    for (int64_t group = 0; group < conv.groups; ++group) {
        const float* input = io.in<float>(kData) + group * group_in;
        Matrix patches{reinterpret_cast<float*>(scratch), depth};
        if (conv.window.is_pointwise()) {
            patches = {input + pixels.begin * channels, channels};
        } else {
            auto* patch = reinterpret_cast<float*>(scratch);
            std::fill_n(patch, count * depth, 0.0F);
            for (auto pixel = static_cast<Index>(pixels.begin); pixel < pixels.end; ++pixel) {
                conv.window.for_each_tap(pixel, [&](Index tap, Index at) {
                    std::memcpy(patch + tap * group_in, input + at * channels,
                                group_in * sizeof(float));
                });
                patch += depth;
            }
        }
        multiply(count, depth, group_out, patches, {weights + group * group_out, conv.out_channels},
                 io.out<float>() + pixels.begin * conv.out_channels + group * group_out,
                 conv.out_channels);
    }
}

}  // namespace

Kernel convolution(const Convolution& problem, IndexWidth width) {
    const int64_t taps = problem.window.taps();
    const int64_t group_in = problem.in_channels / problem.groups;
    const int64_t pixels = problem.batch * problem.window.output_pixels();
    const int64_t out_channels = problem.out_channels;

    // Both forms take the weights as (tap, input channel, output channel).
    const TensorType packed_type{DType::F32, {taps, group_in, out_channels}};
    const StridedCopy pack(packed_type.shape, {DType::F32, packed_type.strides()},
                           {DType::F32, {1, taps, taps * group_in}}, width);
    Convolution conv = problem;
    Kernel kernel{.keys = {"backend", "index"}};
    if (problem.weights.exists()) {
        conv.weights = shared_form(problem.derived, "by tap", problem.weights, [&] {
            Tensor packed(packed_type);
            pack(packed.data(), problem.weights.data());
            return packed;
        });
        kernel.packed_inputs = {kWeights};
    }

    // A block is long enough to pay for OpenBLAS's own packing of the weights.
    constexpr int64_t kBlock = 256;
    const bool depthwise = conv.is_depthwise();
    size_t slot_bytes = 0;
    if (depthwise) {
        kernel.implementation = indexed_name("simd:depthwise", width);
        slot_bytes = aligned_size(2 * taps * sizeof(float*));
    } else if (conv.window.is_pointwise()) {
        kernel.implementation = "openblas:sgemm";
        kernel.keys = {"backend"};
    } else {
        kernel.implementation = indexed_name("openblas:im2col_sgemm", width);
        slot_bytes = aligned_size(std::min(kBlock, pixels) * taps * group_in * sizeof(float));
    }
    const size_t slots_bytes = slot_bytes * thread_count();
    kernel.scratch_bytes = slots_bytes + (conv.weights.exists() ? 0 : packed_type.bytes());

    const auto convolve = visit_index(width, [&]<typename Index>(Index) {
        return depthwise ? &convolve_depthwise<Index> : &convolve_patches<Index>;
    });
    kernel.run = [=](const Buffers& io) {
        auto* weights = conv.weights.data<float>();
        if (weights == nullptr) {
            weights = reinterpret_cast<float*>(io.scratch + slots_bytes);
            pack(weights, io.in(kWeights));
        }
        parallel_for(pixels, out_channels * taps * group_in / 8, [&](Share share) {
            for (int64_t begin = share.begin; begin < share.end; begin += kBlock) {
                const int64_t end = std::min(begin + kBlock, share.end);
                convolve(conv, io, weights, io.scratch + share.slot * slot_bytes, {begin, end});
                conv.epilogue.apply(io, begin, end, out_channels);
            }
        });
    };
    return kernel;
}

}  // namespace opscope::engine::openblas

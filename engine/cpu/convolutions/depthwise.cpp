#include "engine/cpu/convolutions/depthwise.h"

#include <algorithm>

#include "engine/core/conversion.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine::own {
namespace {

Convolution on_reals(Convolution problem) {
    const Tensor by_tap = cast(problem.weights, DType::F32);
    const int64_t channels = problem.in_channels;
    problem.weights = Tensor({DType::F32, {channels, 9}});
    simd::transpose(by_tap.data(), channels, problem.weights.data(), 9, 9, channels);
    problem.derived = nullptr;
    return problem;
}

}  // namespace

bool Depthwise::covers(const Convolution& problem) {
    const auto& axes = problem.window.axes;
    return problem.window.rank == 2 && axes[1].kernel == 3 && axes[2].kernel == 3 &&
           axes[2].dilation == 1 && !problem.epilogue.residual &&
           problem.in_channels >= simd::tile_shape().lanes;
}

Depthwise::Depthwise(const Convolution& problem)
    : rows_(problem.window.axes[1]),
      columns_(problem.window.axes[2]),
      batch_(problem.batch),
      channels_(problem.in_channels),
      epilogue_(problem.epilogue, channels_),
      zeros_(columns_.input * channels_),
      weights_(shared_form(problem.derived, "by tap", problem.weights, [&] {
          Tensor packed({DType::F32, {9, channels_}});
          pack_panel({problem.weights.data<float>(), 9, 1, 9, 9}, {0, channels_}, channels_,
                     packed.data<float>());
          return packed;
      })) {}

void Depthwise::operator()(const Buffers& io) const {
    const int64_t out_line = columns_.output * channels_;
    parallel_for(batch_ * rows_.output, 2 * out_line, [&](Share share) {
        for (int64_t row = share.begin; row < share.end; ++row) {
            const Lines lines = lines_under(rows_, row, [&](int64_t line) {
                return io.in<float>(kData) + line * columns_.input * channels_;
            });
            convolve(io, lines, io.out<float>() + row * out_line);
        }
    });
}

void Depthwise::convolve(const Buffers& io, Lines lines, float* out) const {
    std::ranges::replace(lines, static_cast<const float*>(nullptr), zeros_.data());
    simd::depthwise_row({.lines = lines,
                         .width = columns_.input,
                         .channels = channels_,
                         .weights = weights_.data<float>(),
                         .step = columns_.stride,
                         .padding = columns_.pad_begin,
                         .outputs = columns_.output,
                         .out = out,
                         .finish = epilogue_.at(io, 0, 0)});
    epilogue_.activate(out, columns_.output, channels_, channels_);
}

// Each thread has three input rows as reals, and an output row as reals and as integers.
IntegerDepthwise::IntegerDepthwise(const Convolution& problem, DType activations)
    : rows_(problem.window.axes[1]),
      columns_(problem.window.axes[2]),
      batch_(problem.batch),
      channels_(problem.in_channels),
      is_signed_(activations == DType::I8),
      slot_bytes_(
          aligned_size((3 * columns_.input + 2 * columns_.output) * channels_ * sizeof(float))),
      reals_(on_reals(problem)) {}

void IntegerDepthwise::multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                                const Receiver& receive) const {
    const int64_t in_line = columns_.input * channels_;
    const int64_t out_line = columns_.output * channels_;
    parallel_for(batch_ * rows_.output, 4 * out_line, [&](Share share) {
        auto* ring = reinterpret_cast<float*>(scratch + share.slot * slot_bytes_);
        float* out = ring + 3 * in_line;
        auto* sums = reinterpret_cast<int32_t*>(out + out_line);
        std::array<int64_t, 3> held{-1, -1, -1};
        const auto as_reals = [&](int64_t line) {
            const int64_t place = line / rows_.dilation % 3;
            float* reals = ring + place * in_line;
            if (std::exchange(held[place], line) != line) {
                const auto widen = [&](const auto* levels) {
                    simd::from_levels(levels + line * in_line, static_cast<float>(zero), 1, reals,
                                      in_line);
                };
                is_signed_ ? widen(reinterpret_cast<const int8_t*>(data))
                           : widen(reinterpret_cast<const uint8_t*>(data));
            }
            return reals;
        };
        for (int64_t row = share.begin; row < share.end; ++row) {
            reals_.convolve({}, lines_under(rows_, row, as_reals), out);
            std::transform(out, out + out_line, sums,
                           [](float sum) { return static_cast<int32_t>(sum); });
            for (int64_t x = 0; x < columns_.output; ++x) {
                receive({sums + x * channels_, row * columns_.output + x, {0, channels_}});
            }
        }
    });
}

}  // namespace opscope::engine::own

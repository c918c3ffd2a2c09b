#include "engine/cpu/convolutions/depthwise.h"

#include <algorithm>

namespace opscope::engine::own {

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

}  // namespace opscope::engine::own

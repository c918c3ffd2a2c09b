// 3 x 3 depthwise convolutions, one output row at a time.
#pragma once

#include "engine/cpu/products/blocks.h"

namespace opscope::engine::own {

class Depthwise {
public:
    static bool covers(const Convolution& problem);

    explicit Depthwise(const Convolution& problem);

    void operator()(const Buffers& io) const;
    /// From three input rows, which are null in the padding.
    void convolve(const Buffers& io, Lines lines, float* out) const;

private:
    WindowAxis rows_;
    WindowAxis columns_;
    int64_t batch_;
    int64_t channels_;
    TileEpilogue epilogue_;
    std::vector<float> zeros_;
    Tensor weights_;
};

}  // namespace opscope::engine::own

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

/// The same on levels. Their sums are far below 2^24, so they are exact in f32.
class IntegerDepthwise {
public:
    /// The problem has no epilogue, and i32 weights whose last axes are (tap, channel).
    IntegerDepthwise(const Convolution& problem, DType activations);

    [[nodiscard]] static std::string name() { return "simd:depthwise_3x3"; }
    [[nodiscard]] size_t scratch_bytes() const { return thread_count() * slot_bytes_; }

    /// The sums are of levels less `zero`. Each row that `receive` gets is one pixel.
    void multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                  const Receiver& receive) const;

private:
    WindowAxis rows_;
    WindowAxis columns_;
    int64_t batch_;
    int64_t channels_;
    bool is_signed_;
    size_t slot_bytes_;
    Depthwise reals_;
};

}  // namespace opscope::engine::own

// Depthwise convolutions of any window in one or two dimensions, with any number of channels, on
// f32, bf16 or int8, and on reals also groups that fill at most half a vector. A thread widens each
// input line once, into a ring in its first cache.
#pragma once

#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/endings.h"
#include "engine/cpu/simd/lines.h"

namespace opscope::engine::own {

class DepthwiseLines {
public:
    static bool covers(const Convolution& problem);

    /// Weights for reals are in ONNX's order. Those for levels are i32, and (tap, channel).
    DepthwiseLines(const Convolution& problem, DType activations);

    [[nodiscard]] static std::string name() { return "simd:depthwise_lines"; }
    [[nodiscard]] size_t scratch_bytes() const {
        return grid_.cells() * slot_words_ * sizeof(int32_t);
    }

    /// Integer sums are of levels less `zero`.
    void multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                  const simd::Ending& ending) const;

private:
    // The image is cut into parts of some columns and some vectors of channels.
    struct Parts {
        int64_t segments = 1;
        int64_t blocks = 1;
        int64_t outputs = 0;  // of the largest, as the next is
        int64_t pitch = 0;
    };

    /// How many input pixels so many outputs read.
    [[nodiscard]] int64_t reach(int64_t outputs) const;
    [[nodiscard]] int64_t weights_of_vector() const;
    [[nodiscard]] Parts cut_into_parts() const;
    [[nodiscard]] Tensor pack(const Tensor& weights) const;
    void convolve(const std::byte* data, int32_t zero, Interval rows, int64_t part, int32_t* ring,
                  const simd::Ending& ending) const;

    WindowAxis rows_;
    WindowAxis columns_;
    int64_t channels_;
    int64_t group_;  // its channels
    int64_t lanes_;
    DType type_;
    simd::Words words_;
    int64_t terms_;      // of each input line
    int64_t term_step_;  // in pixels
    Parts parts_;
    int64_t line_words_;
    int64_t slot_words_;
    Grid grid_;
    Tensor packed_;
};

}  // namespace opscope::engine::own

// int8 dense layers and direct convolutions for x86 without VNNI, which adds pairs of products in
// 16 bits. That is exact for weights of seven bits.
#pragma once

#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/endings.h"

namespace opscope::engine::own {

class IntegerTiles {
public:
    /// Whether no pair of products can overflow.
    static bool is_exact_for(const Tensor& weights);

    /// The problem has one group, and i8 weights whose last axes are (tap and channel, column).
    IntegerTiles(const Convolution& problem, DType activations);

    [[nodiscard]] std::string name() const {
        return flip_ == 0 ? "simd:u8s7_tiles" : "simd:s8s7_tiles";
    }
    [[nodiscard]] size_t scratch_bytes() const;

    /// `zero` is the level that it pads with.
    void multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                  const simd::Ending& ending) const;

private:
    [[nodiscard]] Tensor pack(const Tensor& weights) const;
    void multiply_block(const uint8_t* data, std::span<const int64_t> starts, Interval panels,
                        int32_t* sums) const;

    uint8_t flip_;
    int64_t columns_;
    int64_t panel_columns_;
    int64_t panels_;
    Patches patches_;
    int64_t padded_run_;
    int64_t depth_;  // with the runs' padding
    std::vector<Pass> passes_;
    Grid grid_;
    Tensor packed_;  // what each column's sum starts from, and then the panels
};

}  // namespace opscope::engine::own

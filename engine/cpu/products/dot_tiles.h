// Dense layers and direct convolutions on int8 or bf16, by the dot products of simd/dots.h.
#pragma once

#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/dots.h"
#include "engine/cpu/simd/endings.h"

namespace opscope::engine::own {

/// Where each weight lies, in elements.
struct FilterStrides {
    int64_t group = 0;
    int64_t tap = 0;
    int64_t channel = 0;
    int64_t column = 0;
};

class DotTiles {
public:
    static bool covers(const Convolution& problem, DType activations);

    /// The activations are u8 or i8, with i8 weights, or both are bf16.
    DotTiles(const Convolution& problem, DType activations, const FilterStrides& strides);
    /// For weights of shape (group, tap and channel, column).
    DotTiles(const Convolution& problem, DType activations);

    [[nodiscard]] std::string name() const;
    [[nodiscard]] size_t scratch_bytes() const { return patches_.copy_bytes(); }

    /// `zero` is the level that it pads with.
    void multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                  const simd::Ending& ending) const;

private:
    struct Panel {
        int64_t group = 0;
        Interval columns;  // counted through all groups
        int64_t vectors = 0;
        int64_t offset = 0;  // in words, in the packed weights
        int64_t words = 0;
    };

    [[nodiscard]] std::vector<Panel> cut_into_panels() const;
    template <typename Element>
    void pack(const Panel& panel, const Element* weights, const FilterStrides& strides,
              int32_t* to) const;
    void multiply_block(const std::byte* data, Interval rows, Interval panels,
                        const simd::Ending& ending) const;

    simd::DotShape shape_;
    DType type_;
    int64_t element_bytes_;
    bool flips_;  // whether the processor takes the other kind of int8, to which a copy moves it
    int64_t joined_;  // how many of the layer's groups make one of those below
    int64_t groups_;
    int64_t channels_;  // of each group, as the next is
    int64_t columns_;
    Patches patches_;
    std::vector<int64_t> words_;
    std::vector<Panel> panels_;
    Grid grid_;
    Tensor packed_;  // each panel has what its sums start from, and then its weights
};

}  // namespace opscope::engine::own

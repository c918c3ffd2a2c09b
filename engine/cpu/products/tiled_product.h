// Dense layers and direct convolutions, as rows times packed panels of weights.
#pragma once

#include <optional>

#include "engine/cpu/products/blocks.h"

namespace opscope::engine::own {

class TiledProduct {
public:
    explicit TiledProduct(const Product& problem);
    /// The output's pixels lie `stride` elements apart.
    TiledProduct(const Convolution& problem, int64_t stride);

    [[nodiscard]] size_t scratch_bytes() const { return patches_ ? patches_->copy_bytes() : 0; }

    void operator()(const Buffers& io) const;

    // The same in pieces, for a caller that has threads of its own.

    /// The data, or its padded copy in scratch memory, which it makes.
    [[nodiscard]] const float* source(const Buffers& io) const;
    /// `data` is what `multiply` takes for the rows from `first` on.
    [[nodiscard]] const float* data_from(const float* source, int64_t first) const {
        return patches_ ? source : source + first * depth_;
    }
    /// `out` is where the first of the rows goes.
    void multiply(const Buffers& io, const float* data, Interval rows, float* out) const {
        multiply(io, data, rows, {0, groups_ * panels_}, out);
    }

private:
    struct Panel {
        int64_t group = 0;
        Interval columns;  // counted through all groups
        int64_t width = 0;
        int64_t offset = 0;  // in the packed weights
    };

    TiledProduct(int64_t rows, int64_t groups, int64_t columns, int64_t stride,
                 const WeightView& view, const Tensor& weights, const Epilogue& epilogue,
                 DerivedConstants* derived);

    [[nodiscard]] Panel panel(int64_t number) const;
    [[nodiscard]] Tensor pack(const WeightView& view) const;
    void multiply(const Buffers& io, const float* data, Interval rows, Interval panels,
                  float* out) const;
    void multiply_block(const Buffers& io, const float* data, Interval rows, Interval panels,
                        float* out) const;

    simd::TileShape shape_;
    int64_t groups_;
    int64_t columns_;  // of each group, as the next two are
    int64_t channels_;
    int64_t panels_;
    int64_t depth_;
    int64_t out_stride_;
    Grid grid_;
    TileEpilogue epilogue_;
    std::optional<Patches> patches_;  // without them, the data is a plain matrix
    std::vector<Pass> passes_;
    Tensor packed_;
};

}  // namespace opscope::engine::own

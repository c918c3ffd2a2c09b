// What the project's own kernels share: cutting a product up for caches and threads, and finding
// the patches of a convolution.
#pragma once

#include "engine/core/parallel.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/simd/tiles.h"

namespace opscope::engine::own {

inline int64_t parts_of(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

inline int64_t round_up(int64_t count, int64_t multiple) {
    return parts_of(count, multiple) * multiple;
}

struct Interval {
    int64_t begin = 0;
    int64_t end = 0;

    [[nodiscard]] int64_t size() const { return end - begin; }
    /// One of `count` parts, whose sizes differ by 1 at the most.
    [[nodiscard]] Interval part(int64_t which, int64_t count) const {
        const auto edge = [&](int64_t i) {
            return begin + size() / count * i + std::min(i, size() % count);
        };
        return {edge(which), edge(which + 1)};
    }
};

/// How threads share a product of rows and panels of columns.
class Grid {
public:
    /// `depth` is the number of products in each sum.
    Grid(int64_t rows, int64_t depth, int64_t panels, int64_t panel_columns);

    [[nodiscard]] int64_t cells() const { return row_parts_ * panel_parts_; }

    /// Calls `body(rows, panels, slot)` for each thread. `slot` is below `cells()`.
    template <typename Body>
    void run(const Body& body) const {
        parallel_for(cells(), kElementsPerThread, [&](Share share) {
            for (int64_t cell = share.begin; cell < share.end; ++cell) {
                body(rows_.part(cell / panel_parts_, row_parts_),
                     panels_.part(cell % panel_parts_, panel_parts_), share.slot);
            }
        });
    }

private:
    Interval rows_;
    Interval panels_;
    int64_t row_parts_ = 1;
    int64_t panel_parts_ = 1;
};

/// A stretch of a product's depth that is multiplied in one go.
struct Pass {
    int64_t first = 0;
    std::vector<int64_t> runs;
    int64_t length = 0;  ///< of each run

    [[nodiscard]] int64_t depth() const { return std::ssize(runs) * length; }
};

/// Joins short runs, and cuts long ones at multiples of `unit`, into passes of at most `most`.
std::vector<Pass> passes_over(std::span<const int64_t> runs, int64_t length, int64_t most,
                              int64_t unit = 1);

/// The input rows under a window of at most three. Those in the padding are null.
using Lines = std::array<const float*, 3>;

/// `find` gives an input row from its number. Rows are counted through the batch.
template <typename Find>
Lines lines_under(const WindowAxis& rows, int64_t row, const Find& find) {
    Lines lines{};
    for (int64_t tap = 0; tap < rows.kernel; ++tap) {
        const int64_t y = row % rows.output * rows.stride + tap * rows.dilation - rows.pad_begin;
        lines[tap] = y >= 0 && y < rows.input ? find(row / rows.output * rows.input + y) : nullptr;
    }
    return lines;
}

/// An epilogue as the part that tiles do in registers, and an activation that is left over.
class TileEpilogue {
public:
    /// The residual has `columns` columns.
    TileEpilogue(const Epilogue& epilogue, int64_t columns);

    /// For the output from this row and column on.
    [[nodiscard]] simd::Finish at(const Buffers& io, int64_t row, int64_t column) const;
    void activate(float* out, int64_t rows, int64_t columns, int64_t stride) const;
    /// Applies the gate, if there is one, to these rows and columns of the output.
    void gate(const Buffers& io, Interval rows, Interval columns) const;

private:
    Epilogue epilogue_;
    simd::Finish bounds_;
};

/// A convolution's patches, where they lie in its channels-last input. If it pads, they lie in a
/// padded copy. Then every patch is the same runs of elements, from a start of its own.
class Patches {
public:
    /// Otherwise the copy, and the work on it, would be mostly zeros.
    static bool pads_little(const Window& window);

    /// The copy has `slack` bytes to spare at its end.
    Patches(const Convolution& problem, int64_t element_bytes, bool always_copies = false,
            int64_t slack = 0);

    /// In the order of the taps, for the first group.
    [[nodiscard]] const std::vector<int64_t>& runs() const { return runs_; }
    [[nodiscard]] int64_t run_length() const { return run_length_; }
    [[nodiscard]] size_t copy_bytes() const { return copy_bytes_; }

    /// The input, or the copy, which it makes. The padding's bytes are `zero`, and `flip` is
    /// XORed into the others.
    const std::byte* source(const std::byte* input, std::byte* copy, uint8_t zero = 0,
                            uint8_t flip = 0) const;
    /// In elements, for output pixels that are counted through the batch.
    void list_starts(Interval pixels, int64_t* starts) const;

private:
    Window window_;
    int64_t batch_;
    int64_t channels_;
    int64_t element_bytes_;
    std::array<int64_t, 3> sizes_{};  // with the padding
    std::vector<int64_t> runs_;
    int64_t run_length_ = 0;
    size_t copy_bytes_ = 0;
};

/// A matrix of weights, whose rows go by tap and then by channel, as a patch does.
struct WeightView {
    const float* data = nullptr;
    int64_t taps = 1;
    int64_t channels = 0;
    int64_t channel_stride = 0;  ///< taps lie side by side
    int64_t column_stride = 0;
};

/// Writes some columns as a panel for `simd::multiply_strip`, `width` wide.
void pack_panel(const WeightView& weights, Interval columns, int64_t width, float* panel);

/// A kernel that has its own copy of the weights.
inline Kernel packed_kernel(std::string name, decltype(Kernel::run) run, size_t scratch_bytes = 0) {
    return {.implementation = std::move(name),
            .run = std::move(run),
            .scratch_bytes = scratch_bytes,
            .packed_inputs = {kWeights},
            .keys = {"backend"}};
}

}  // namespace opscope::engine::own

// The project's own int8 product: packing and threading around simd::multiply_panel.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

constexpr auto kColumns = static_cast<int64_t>(simd::kPanelColumns);
constexpr auto kGroup = static_cast<int64_t>(simd::kPanelGroup);
// Rows that are multiplied by every panel before the next ones are, so that they stay in cache.
constexpr int64_t kRowBlock = 128;

// The processors multiply u8 by s8. So signed activations get 128 added, and each column's sum
// starts from -128 times the sum of its weights. Packed weights are those starts, then the panels.
class Panels {
public:
    Panels(int64_t rows, int64_t depth, int64_t columns, DType activations)
        : rows_(rows),
          depth_(depth),
          columns_(columns),
          padded_depth_((depth + kGroup - 1) / kGroup * kGroup),
          panel_count_((columns + kColumns - 1) / kColumns),
          flip_(activations == DType::I8 ? 0x80 : 0) {}

    [[nodiscard]] std::string name() const {
        return flip_ == 0 ? "simd:u8s8_panels" : "simd:s8s8_panels";
    }
    [[nodiscard]] size_t packed_bytes() const {
        return starts_bytes() + panel_count_ * kColumns * padded_depth_;
    }
    [[nodiscard]] size_t scratch_bytes() const {
        return flip_ != 0 || padded_depth_ != depth_ ? aligned_size(rows_ * padded_depth_) : 0;
    }

    void pack(const int8_t* from, std::byte* packed) const {
        std::fill_n(packed, packed_bytes(), std::byte{});
        auto* starts = reinterpret_cast<uint32_t*>(packed);  // unsigned, so that they may wrap
        auto* panels = reinterpret_cast<int8_t*>(packed + starts_bytes());
        for (int64_t k = 0; k < depth_; ++k) {
            int8_t* group = panels + k / kGroup * kGroup * kColumns + k % kGroup;
            for (int64_t n = 0; n < columns_; ++n, ++from) {
                group[n / kColumns * padded_depth_ * kColumns + n % kColumns * kGroup] = *from;
                starts[n] -= flip_ * *from;
            }
        }
    }

    void multiply(const Buffers& io, const std::byte* packed) const {
        const auto* rows = io.in<uint8_t>(kData);
        if (scratch_bytes() > 0) {
            auto* staged = reinterpret_cast<uint8_t*>(io.scratch);
            stage(rows, staged);
            rows = staged;
        }
        const auto* panels = reinterpret_cast<const int8_t*>(packed + starts_bytes());
        const int64_t blocks = (rows_ + kRowBlock - 1) / kRowBlock;
        parallel_for(blocks * panel_count_, std::min(rows_, kRowBlock) * depth_, [&](Share share) {
            for (int64_t tile = share.begin; tile < share.end; ++tile) {
                const int64_t row = tile / panel_count_ * kRowBlock;
                const int64_t column = tile % panel_count_ * kColumns;
                simd::multiply_panel({
                    .rows = rows + row * padded_depth_,
                    .row_count = static_cast<size_t>(std::min(kRowBlock, rows_ - row)),
                    .groups = static_cast<size_t>(padded_depth_ / kGroup),
                    .panel = panels + column * padded_depth_,
                    .start = reinterpret_cast<const int32_t*>(packed) + column,
                    .out = io.out<int32_t>() + row * columns_ + column,
                    .out_stride = static_cast<size_t>(columns_),
                    .columns = static_cast<size_t>(std::min(kColumns, columns_ - column)),
                });
            }
        });
    }

private:
    [[nodiscard]] size_t starts_bytes() const { return panel_count_ * kColumns * sizeof(int32_t); }

    void stage(const uint8_t* from, uint8_t* to) const {
        parallel_for(rows_, depth_ / 4, [&, flip = flip_](Share share) {
            for (int64_t row = share.begin; row < share.end; ++row) {
                uint8_t* end = std::transform(from + row * depth_, from + (row + 1) * depth_,
                                              to + row * padded_depth_,
                                              [=](uint8_t value) { return value ^ flip; });
                std::fill_n(end, padded_depth_ - depth_, 0);
            }
        });
    }

    int64_t rows_;
    int64_t depth_;
    int64_t columns_;
    int64_t padded_depth_;
    int64_t panel_count_;
    uint8_t flip_;
};

}  // namespace

Kernel panel_integer_product(const IntegerProduct& problem) {
    const Shape& shape = problem.weights.shape();
    const Panels panels(problem.rows, shape[0], shape[1], problem.activations);
    const Memory packed =
        shared_form(problem.derived, panels.name(), problem.weights, [&] {
            Tensor bytes({DType::U8, {static_cast<int64_t>(panels.packed_bytes())}});
            panels.pack(problem.weights.data<int8_t>(), bytes.data());
            return bytes;
        }).memory();
    return {.implementation = panels.name(),
            .run = [=](const Buffers& io) { panels.multiply(io, packed.get()); },
            .scratch_bytes = panels.scratch_bytes(),
            .packed_inputs = {kWeights},
            .keys = {"backend"}};
}

Kernel varying_integer_product(int64_t rows, int64_t depth, int64_t columns, DType activations) {
    const Panels panels(rows, depth, columns, activations);
    return {.implementation = panels.name(),
            .run =
                [=](const Buffers& io) {
                    std::byte* packed = io.scratch + panels.scratch_bytes();
                    panels.pack(io.in<int8_t>(kWeights), packed);
                    panels.multiply(io, packed);
                },
            .scratch_bytes = panels.scratch_bytes() + panels.packed_bytes()};
}

}  // namespace opscope::engine

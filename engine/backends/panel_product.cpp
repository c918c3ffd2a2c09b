// The project's own int8 product: packing and threading around simd::multiply_panel.
#include <algorithm>

#include "engine/backends/libraries.h"
#include "engine/core/parallel.h"
#include "engine/kernels/simd.h"

namespace opscope::engine {
namespace {

constexpr auto kColumns = static_cast<int64_t>(simd::kPanelColumns);
constexpr auto kGroup = static_cast<int64_t>(simd::kPanelGroup);

// The processors multiply u8 by s8. So signed activations get 128 added, and each column's sum
// starts from -128 times the sum of its weights.
class PanelWeights {
public:
    explicit PanelWeights(const IntegerProduct& problem)
        : rows_(problem.rows),
          depth_(problem.weights.shape()[0]),
          columns_(problem.weights.shape()[1]),
          padded_depth_((depth_ + kGroup - 1) / kGroup * kGroup),
          panel_count_((columns_ + kColumns - 1) / kColumns),
          flip_(problem.activations == DType::I8 ? 0x80 : 0),
          panels_({DType::I8, {panel_count_, padded_depth_, kColumns}}),
          starts_(panel_count_ * kColumns) {
        std::ranges::fill(panels_.span<int8_t>(), 0);
        const auto* from = problem.weights.data<int8_t>();
        for (int64_t k = 0; k < depth_; ++k) {
            auto* group = panels_.data<int8_t>() + k / kGroup * kGroup * kColumns + k % kGroup;
            for (int64_t n = 0; n < columns_; ++n, ++from) {
                group[n / kColumns * padded_depth_ * kColumns + n % kColumns * kGroup] = *from;
                starts_[n] -= flip_ * *from;
            }
        }
    }

    [[nodiscard]] size_t scratch_bytes() const {
        return flip_ != 0 || padded_depth_ != depth_ ? rows_ * padded_depth_ : 0;
    }

    void operator()(const Buffers& io) const {
        const auto* rows = io.in<uint8_t>(kData);
        if (scratch_bytes() > 0) {
            auto* staged = reinterpret_cast<uint8_t*>(io.scratch);
            stage(rows, staged);
            rows = staged;
        }
        parallel_for(panel_count_, rows_ * depth_, [&](Share share) {
            for (int64_t panel = share.begin; panel < share.end; ++panel) {
                const int64_t first = panel * kColumns;
                simd::multiply_panel({
                    .rows = rows,
                    .row_count = static_cast<size_t>(rows_),
                    .groups = static_cast<size_t>(padded_depth_ / kGroup),
                    .panel = panels_.data<int8_t>() + first * padded_depth_,
                    .start = &starts_[first],
                    .out = io.out<int32_t>() + first,
                    .out_stride = static_cast<size_t>(columns_),
                    .columns = static_cast<size_t>(std::min(kColumns, columns_ - first)),
                });
            }
        });
    }

private:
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
    Tensor panels_;
    std::vector<int32_t> starts_;
};

}  // namespace

Kernel panel_integer_product(const IntegerProduct& problem) {
    const PanelWeights weights(problem);
    return {.implementation =
                problem.activations == DType::U8 ? "simd:u8s8_panels" : "simd:s8s8_panels",
            .run = weights,
            .scratch_bytes = weights.scratch_bytes(),
            .packed_inputs = {kWeights},
            .keys = {"backend"}};
}

}  // namespace opscope::engine

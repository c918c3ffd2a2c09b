#include "engine/cpu/products/integer_tiles.h"

#include <algorithm>

namespace opscope::engine::own {
namespace {

constexpr int64_t kIntegerBlockRows = 132;
constexpr int64_t kMostColumns = 256;  // that are handed over at once
constexpr int64_t kQuad = 4;
constexpr size_t kSlotBytes = kIntegerBlockRows * kMostColumns * sizeof(int32_t);

// A run that ends inside a quad is read past its end, which only a copy allows.
Patches patches_of(const Convolution& problem, bool flips) {
    const bool ragged = Patches(problem, 1).run_length() % kQuad != 0;
    return {problem, 1, flips || ragged, kQuad};
}

}  // namespace

bool IntegerTiles::is_exact_for(const Tensor& weights) {
    uint8_t farthest = 0;
    for (const uint8_t weight : weights.span<uint8_t>()) {
        farthest = std::max<uint8_t>(farthest, weight + 64);
    }
    return farthest <= 128;
}

IntegerTiles::IntegerTiles(const Convolution& problem, DType activations)
    : flip_(activations == DType::I8 ? 0x80 : 0),
      columns_(problem.out_channels),
      panel_columns_(2 * simd::tile_shape().lanes),
      panels_(parts_of(columns_, panel_columns_)),
      patches_(patches_of(problem, flip_ != 0)),
      padded_run_(round_up(patches_.run_length(), kQuad)),
      depth_(std::ssize(patches_.runs()) * padded_run_),
      passes_(passes_over(patches_.runs(), padded_run_, simd::kLongestPairStrip, kQuad)),
      grid_(problem.batch * problem.window.output_pixels(), depth_, panels_, panel_columns_),
      packed_(shared_form(problem.derived,
                          fmt::format("{} {} {}", name(), panel_columns_, patches_.run_length()),
                          problem.weights, [&] { return pack(problem.weights); })) {}

size_t IntegerTiles::scratch_bytes() const {
    return patches_.copy_bytes() + grid_.cells() * kSlotBytes;
}

// Signed activations get 128 added, so each column's sum starts from -128 times its weights.
Tensor IntegerTiles::pack(const Tensor& weights) const {
    const int64_t width = panels_ * panel_columns_;
    Tensor packed({DType::I8, {width, int64_t{sizeof(int32_t)} + depth_}});
    std::ranges::fill(packed.span<int8_t>(), 0);
    auto* starts = packed.data<uint32_t>();  // unsigned, so that they may wrap
    auto* panels = reinterpret_cast<int8_t*>(starts + width);
    const int64_t length = patches_.run_length();
    const int64_t columns = columns_;
    const int64_t panel_columns = panel_columns_;
    for (int64_t row = 0; row < std::ssize(patches_.runs()) * length; ++row) {
        const int8_t* from = weights.data<int8_t>() + row * columns;
        const int64_t k = row / length * padded_run_ + row % length;
        for (int64_t first = 0; first < columns; first += panel_columns) {
            int8_t* to = panels + first * depth_ + k / kQuad * kQuad * panel_columns + k % kQuad;
            for (int64_t i = 0; i < std::min(panel_columns, columns - first); ++i) {
                to[i * kQuad] = from[first + i];
            }
        }
        for (int64_t i = 0; i < columns && flip_ != 0; ++i) {
            starts[i] -= 128 * from[i];
        }
    }
    return packed;
}

void IntegerTiles::multiply_block(const uint8_t* data, std::span<const int64_t> starts,
                                  Interval panels, int32_t* sums) const {
    const auto* first_sums = packed_.data<int32_t>();
    const auto* weights = reinterpret_cast<const int8_t*>(first_sums + panels_ * panel_columns_);
    const int8_t* end = weights + panels_ * panel_columns_ * depth_;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel, sums += panel_columns_) {
        for (const Pass& pass : passes_) {
            const int8_t* own = weights + (panel * depth_ + pass.first) * panel_columns_;
            const int64_t size = pass.depth() * panel_columns_;
            simd::multiply_pairs(
                {.data = data,
                 .starts = starts,
                 .runs = pass.runs,
                 .length = pass.length,
                 .panel = own,
                 .first_sums = pass.first == 0 ? first_sums + panel * panel_columns_ : nullptr,
                 .out = sums,
                 .out_stride = kMostColumns,
                 .ahead = {own + size, static_cast<size_t>(std::min(size, end - own - size))}});
        }
    }
}

void IntegerTiles::multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                            const simd::Ending& ending) const {
    const auto* source = reinterpret_cast<const uint8_t*>(
        patches_.source(data, scratch, static_cast<uint8_t>(zero ^ flip_), flip_));
    grid_.run([&](Interval rows, Interval panels, int slot) {
        auto* sums =
            reinterpret_cast<int32_t*>(scratch + patches_.copy_bytes() + slot * kSlotBytes);
        std::array<int64_t, kIntegerBlockRows> starts{};
        const int64_t blocks = parts_of(rows.size(), kIntegerBlockRows);
        const int64_t most = kMostColumns / panel_columns_;
        for (int64_t i = 0; i < blocks; ++i) {
            const Interval block = rows.part(i, blocks);
            patches_.list_starts(block, starts.data());
            for (int64_t first = panels.begin; first < panels.end; first += most) {
                const Interval some{first, std::min(first + most, panels.end)};
                multiply_block(source, std::span(starts).first(block.size()), some, sums);
                const Interval columns{first * panel_columns_,
                                       std::min(some.end * panel_columns_, columns_)};
                simd::finish_sums({sums, true, kMostColumns, block.begin, block.size(),
                                   columns.begin, columns.size()},
                                  ending);
            }
        }
    });
}

}  // namespace opscope::engine::own

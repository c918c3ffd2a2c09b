#include "engine/cpu/decoding/block_product.h"

#include <algorithm>
#include <cstring>

#include "engine/cpu/decoding/streamed.h"
#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/few_bits.h"

namespace opscope::engine::own {
namespace {

// So many rows stay in the second cache while every panel passes over them, and so many widened
// weights in the first.
constexpr int64_t kRowsAtOnce = 132;
constexpr int64_t kWidenedDepth = 256;

class CodedLayer {
public:
    CodedLayer(const BlockProduct& problem, Tensor packed)
        : problem_(problem),
          form_{nullptr, problem.bits, problem.block, parts_of(problem.depth, problem.block),
                problem.has_zeros},
          width_(simd::coded_panel_columns()),
          padded_(form_.blocks * form_.block),
          packed_(std::move(packed)),
          grid_(problem.rows, problem.depth, packed_.shape()[0], width_),
          pass_blocks_(parts_of(kWidenedDepth, form_.block)),
          held_rows_(std::min(problem.rows, kRowsAtOnce)),
          tile_bytes_(aligned_size(held_rows_ * width_ * sizeof(float))),
          levels_bytes_(aligned_size(held_rows_ * padded_)),
          slot_bytes_(tile_bytes_ + aligned_size(working_bytes())) {}

    [[nodiscard]] size_t scratch_bytes() const { return grid_.cells() * slot_bytes_; }

    void operator()(const Buffers& io) const {
        grid_.run([&](Interval rows, Interval panels, int slot) {
            const int64_t parts = parts_of(rows.size(), kRowsAtOnce);
            for (int64_t i = 0; i < parts; ++i) {
                multiply(io, rows.part(i, parts), panels, io.scratch + slot * slot_bytes_);
            }
        });
    }

private:
    [[nodiscard]] size_t working_bytes() const {
        if (problem_.rounds_data) {
            return levels_bytes_ + held_rows_ * form_.blocks * sizeof(simd::BlockFactors);
        }
        return std::max(padded_, pass_blocks_ * form_.block * width_) * sizeof(float);
    }

    [[nodiscard]] simd::CodedPanel panel(int64_t number, Interval blocks) const {
        simd::CodedPanel part = form_;
        part.bytes = packed_.data() + (number * form_.blocks + blocks.begin) * packed_.shape()[2];
        part.blocks = blocks.size();
        return part;
    }

    void multiply_widened(const float* data, int64_t rows, int64_t number, float* weights,
                          float* out, int64_t stride) const {
        for (int64_t first = 0; first < form_.blocks; first += pass_blocks_) {
            const Interval blocks{first, std::min(first + pass_blocks_, form_.blocks)};
            const int64_t start = first * form_.block;
            simd::widen_panel(panel(number, blocks), weights);
            simd::multiply_strip(
                {.data = data + start,
                 .rows = rows,
                 .stride = problem_.depth,
                 .length = std::min(blocks.end * form_.block, problem_.depth) - start,
                 .panel = weights,
                 .columns = width_,
                 .out = out,
                 .out_stride = stride,
                 .adds = first > 0});
        }
    }

    // Each thread rounds the rows for itself, which costs less than fetching another's levels.
    void multiply(const Buffers& io, Interval rows, Interval panels, std::byte* scratch) const {
        const int64_t columns = problem_.columns;
        const float* data = io.in<float>(kData) + rows.begin * problem_.depth;
        float* out = io.out<float>() + rows.begin * columns;
        auto* tile = reinterpret_cast<float*>(scratch);
        auto* floats = reinterpret_cast<float*>(scratch + tile_bytes_);
        auto* levels = reinterpret_cast<int8_t*>(floats);
        simd::BlockFactors* factors = nullptr;
        if (problem_.rounds_data) {
            factors = reinterpret_cast<simd::BlockFactors*>(levels + levels_bytes_);
            for (int64_t r = 0; r < rows.size(); ++r) {
                simd::quantize_row(data + r * problem_.depth, problem_.depth, form_,
                                   levels + r * padded_, factors + r * form_.blocks);
            }
        } else if (rows.size() == 1) {
            std::fill(std::copy_n(data, problem_.depth, floats), floats + padded_, 0.0F);
        }
        for (int64_t number = panels.begin; number < panels.end; ++number) {
            const int64_t count = std::min(width_, columns - number * width_);
            float* to = count == width_ ? out + number * width_ : tile;
            const int64_t stride = count == width_ ? columns : width_;
            const simd::CodedPanel whole = panel(number, {0, form_.blocks});
            if (problem_.rounds_data) {
                simd::multiply_levels(levels, factors, rows.size(), whole, to, stride);
            } else if (rows.size() == 1) {
                simd::multiply_coded_row(floats, whole, to);
            } else {
                multiply_widened(data, rows.size(), number, floats, to, stride);
            }
            for (int64_t r = 0; to == tile && r < rows.size(); ++r) {
                std::copy_n(tile + r * width_, count, out + r * columns + number * width_);
            }
        }
        const Interval own{panels.begin * width_, std::min(panels.end * width_, columns)};
        for (int64_t row = rows.begin; row < rows.end && !problem_.epilogue.is_empty(); ++row) {
            const int64_t element = row * columns + own.begin;
            problem_.epilogue.apply(io, io.out<float>() + element, own.begin, element, own.size());
        }
    }

    BlockProduct problem_;
    simd::CodedPanel form_;
    int64_t width_;
    int64_t padded_;  // the depth, in whole blocks
    Tensor packed_;   // (panels, blocks, bytes)
    Grid grid_;
    int64_t pass_blocks_;
    int64_t held_rows_;
    size_t tile_bytes_;  // for a last panel that is not full
    size_t levels_bytes_;
    size_t slot_bytes_;
};

}  // namespace

Tensor pack_blocks(const BlockProduct& problem, const BlockWeights& weights) {
    const int64_t width = simd::coded_panel_columns();
    const int64_t blocks = parts_of(problem.depth, problem.block);
    const int64_t code_words = problem.block * problem.bits / 32;
    const int64_t words = (code_words + (problem.has_zeros ? 2 : 1)) * width;
    Tensor packed =
        streamed_tensor({DType::U8, {parts_of(problem.columns, width), blocks, 4 * words}});
    parallel_for(packed.shape()[0], blocks * words, [&](Share share) {
        for (int64_t number = share.begin; number < share.end; ++number) {
            const int64_t count = std::min(width, problem.columns - number * width);
            uint32_t* panel = packed.data<uint32_t>() + number * blocks * words;
            std::fill_n(panel, count < width ? blocks * words : 0, 0);
            const auto place = [&](const Tensor& source, int64_t length, int64_t offset) {
                const std::byte* from = source.data() + number * width * blocks * length * 4;
                for (int64_t i = 0; i < count * blocks; ++i) {
                    uint32_t* to = panel + i % blocks * words + offset * width + i / blocks;
                    for (int64_t word = 0; word < length; ++word, from += 4) {
                        std::memcpy(to + word * width, from, 4);
                    }
                }
            };
            place(weights.codes, code_words, 0);
            place(weights.scales, 1, code_words);
            if (problem.has_zeros) {
                place(weights.zeros, 1, code_words + 1);
            }
        }
    });
    return packed;
}

Kernel block_product(const BlockProduct& problem, Tensor packed) {
    const CodedLayer layer(problem, std::move(packed));
    return {.implementation = fmt::format("simd:int{}_blocks_{}", problem.bits,
                                          problem.rounds_data ? "int8" : "f32"),
            .run = layer,
            .scratch_bytes = layer.scratch_bytes(),
            .keys = {"backend", "kernels"}};
}

}  // namespace opscope::engine::own

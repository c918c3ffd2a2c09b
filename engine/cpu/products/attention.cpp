// Attention, a few queries of one head at a time, so that their scores never leave the cache.
#include <algorithm>
#include <cmath>

#include "engine/cpu/own.h"
#include "engine/cpu/products/blocks.h"
#include "engine/cpu/simd/dots.h"
#include "engine/cpu/simd/endings.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine::own {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kMask };

constexpr int64_t kBlockQueries = 6 * simd::kTileRows;

class Heads {
public:
    explicit Heads(const Attention& problem)
        : problem_(problem),
          shape_(simd::tile_shape()),
          grid_(problem.batch * problem.queries, 2 * problem.keys, problem.heads, problem.depth),
          keys_size_(aligned_floats(problem.depth * round_up(problem.keys, shape_.lanes))),
          values_size_(aligned_floats(problem.keys * round_up(problem.columns, shape_.lanes))),
          scores_size_(aligned_floats(kBlockQueries * problem.keys)),
          words_(problem.bf16 ? parts_of(std::max(problem.depth, problem.keys), 2) : 0),
          slot_size_(keys_size_ + values_size_ + scores_size_ +
                     aligned_floats(kBlockQueries * std::ssize(words_))) {
        for (int64_t i = 0; i < std::ssize(words_); ++i) {
            words_[i] = i * simd::kWordBytes;
        }
    }

    [[nodiscard]] size_t scratch_bytes() const {
        return grid_.cells() * slot_size_ * sizeof(float);
    }

    void operator()(const Buffers& io) const {
        grid_.run([&](Interval rows, Interval heads, int slot) {
            float* scratch = reinterpret_cast<float*>(io.scratch) + slot * slot_size_;
            for (int64_t item = rows.begin / problem_.queries; item * problem_.queries < rows.end;
                 ++item) {
                const int64_t first = item * problem_.queries;
                const Interval queries{std::max<int64_t>(rows.begin - first, 0),
                                       std::min(rows.end - first, problem_.queries)};
                for (int64_t head = heads.begin; head < heads.end; ++head) {
                    attend(io, item, head, queries, scratch);
                }
            }
        });
    }

private:
    static int64_t aligned_floats(int64_t count) { return round_up(count, 16); }

    void pack(const float* matrix, const Attention::Strides& strides, int64_t depth,
              int64_t columns, float* packed) const {
        for (int64_t first = 0; first < columns; first += shape_.panel) {
            const Interval own{first, std::min(first + shape_.panel, columns)};
            const int64_t width = round_up(own.size(), shape_.lanes);
            pack_panel({matrix, 1, depth, strides[2], strides[3]}, own, width,
                       packed + first * depth);
            if (problem_.bf16) {
                simd::pair_as_bfloats(packed + first * depth, depth, width);
            }
        }
    }

    // The rows are rounded into `narrow` first, and the sums are scaled last.
    void multiply_on_bf16(const simd::Strip& whole, float scale, uint16_t* narrow) const {
        constexpr int64_t kWidestPanel = 64;
        const int64_t pitch = round_up(whole.length, 2);
        // NOLINTBEGIN(*-member-init): filled where they are used
        std::array<int64_t, kBlockQueries> starts;
        alignas(64) std::array<float, kBlockQueries * kWidestPanel> sums;
        // NOLINTEND(*-member-init)
        for (int64_t row = 0; row < whole.rows; ++row) {
            narrow[(row + 1) * pitch - 1] = 0;
            simd::to_bfloats(whole.data + row * whole.stride, narrow + row * pitch, whole.length);
            starts[row] = row * pitch * 2;
        }
        const float* mask = whole.finish.residual;
        const int64_t mask_stride = whole.finish.residual_stride;
        for (int64_t first = 0; first < whole.columns; first += shape_.panel) {
            const int64_t columns = std::min(shape_.panel, whole.columns - first);
            simd::multiply_dots(
                {.bf16 = true,
                 .data = reinterpret_cast<const std::byte*>(narrow),
                 .starts = std::span(starts).first(whole.rows),
                 .words = std::span(words_).first(pitch / 2),
                 .panel = reinterpret_cast<const int32_t*>(whole.panel + first * whole.length),
                 .vectors = parts_of(columns, shape_.lanes),
                 .sums = sums.data(),
                 .sums_stride = kWidestPanel});
            simd::finish_sums({sums.data(), false, kWidestPanel, 0, whole.rows, first, columns},
                              {.scale = scale,
                               .bias = mask_stride == 0 ? mask : nullptr,
                               .out = whole.out,
                               .width = whole.out_stride});
        }
        for (int64_t row = 0; row < whole.rows && mask_stride != 0; ++row) {
            float* out = whole.out + row * whole.out_stride;
            simd::arithmetic(simd::Arithmetic::Add, out, 1, mask + row * mask_stride, 1, out,
                             whole.columns);
        }
    }

    // `whole` is the strip of all the columns. In f32, its panels hold the scale already.
    void multiply(const simd::Strip& whole, float scale, uint16_t* narrow) const {
        if (problem_.bf16) {
            return multiply_on_bf16(whole, scale, narrow);
        }
        simd::Strip strip = whole;
        for (int64_t first = 0; first < whole.columns; first += shape_.panel) {
            strip.panel = whole.panel + first * whole.length;
            strip.columns = std::min(shape_.panel, whole.columns - first);
            strip.out = whole.out + first;
            if (whole.finish.residual != nullptr) {
                strip.finish.residual = whole.finish.residual + first;
            }
            simd::multiply_strip(strip);
        }
    }

    void attend(const Buffers& io, int64_t item, int64_t head, Interval queries,
                float* scratch) const {
        const Attention& p = problem_;
        const auto at = [&](auto* data, const Attention::Strides& strides, int64_t row) {
            return data + item * strides[0] + head * strides[1] + row * strides[2];
        };
        float* keys = scratch;
        float* values = keys + keys_size_;
        float* scores = values + values_size_;
        auto* narrow = reinterpret_cast<uint16_t*>(scores + scores_size_);
        pack(at(io.in<float>(kKeys), p.key_strides, 0), p.key_strides, p.depth, p.keys, keys);
        if (!p.bf16) {
            simd::arithmetic(simd::Arithmetic::Mul, keys, 1, &p.scale, 0, keys,
                             p.depth * round_up(p.keys, shape_.lanes));
        }
        pack(at(io.in<float>(kValues), p.value_strides, 0), p.value_strides, p.keys, p.columns,
             values);
        const int64_t blocks = parts_of(queries.size(), kBlockQueries);
        for (int64_t i = 0; i < blocks; ++i) {
            const Interval block = queries.part(i, blocks);
            const auto* mask = io.in<float>(kMask);
            multiply(
                {.data = at(io.in<float>(kQueries), p.query_strides, block.begin),
                 .rows = block.size(),
                 .stride = p.query_strides[2],
                 .length = p.depth,
                 .panel = keys,
                 .columns = p.keys,
                 .out = scores,
                 .out_stride = p.keys,
                 .finish = {.residual =
                                mask == nullptr ? nullptr : at(mask, p.mask_strides, block.begin),
                            .residual_stride = p.mask_strides[2]}},
                p.scale, narrow);
            simd::softmax(scores, scores, p.keys, block.size());
            for (int64_t row = 0; row < block.size() && p.zero_for_nan; ++row) {
                if (std::isnan(scores[row * p.keys])) {  // then so was the sum, and all are
                    std::fill_n(scores + row * p.keys, p.keys, 0.0F);
                }
            }
            multiply({.data = scores,
                      .rows = block.size(),
                      .stride = p.keys,
                      .length = p.keys,
                      .panel = values,
                      .columns = p.columns,
                      .out = at(io.out<float>(), p.out_strides, block.begin),
                      .out_stride = p.out_strides[2]},
                     1, narrow);
        }
    }

    Attention problem_;
    simd::TileShape shape_;
    Grid grid_;
    int64_t keys_size_;
    int64_t values_size_;
    int64_t scores_size_;
    std::vector<int64_t> words_;  // of the longest row in bf16
    int64_t slot_size_;
};

}  // namespace

Kernel attention(const Attention& problem) {
    const Heads heads(problem);
    return {.implementation = problem.bf16 ? "simd:bf16_attention" : "simd:attention",
            .run = heads,
            .scratch_bytes = heads.scratch_bytes(),
            .keys = {"backend", "kernels", "precision"}};
}

}  // namespace opscope::engine::own

#include "engine/cpu/decoding/block_weights.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/parallel.h"

namespace opscope::engine {
namespace {

// Neighbouring columns go together, so that a matrix of (depth, columns) is read by whole lines.
constexpr int64_t kColumnsAtOnce = 64;

struct Patch {
    const float* first = nullptr;
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t depth_stride = 0;
    int64_t column_stride = 0;

    void read_row(int64_t k, std::array<float, kColumnsAtOnce>& row) const {
        row.fill(0);
        if (k < depth && column_stride == 1) {
            std::copy_n(first + k * depth_stride, columns, row.begin());
            return;
        }
        for (int64_t i = 0; k < depth && i < columns; ++i) {
            row[i] = first[k * depth_stride + i * column_stride];
        }
    }
};

// `place` counts the patch's first block through all columns' blocks.
void quantize_patch(const Patch& patch, int64_t bits, int64_t place, const BlockWeights& out) {
    const int64_t blocks = out.codes.shape()[1];
    const int64_t bytes = out.codes.shape()[2];
    const auto middle = static_cast<float>(1 << (bits - 1));
    std::array<float, kColumnsAtOnce> row{};
    std::array<float, kColumnsAtOnce> extremes{};
    std::array<float, kColumnsAtOnce> poison{};  // NaN where a weight is not finite
    for (int64_t k = 0; k < patch.depth; ++k) {
        patch.read_row(k, row);
        for (int64_t i = 0; i < kColumnsAtOnce; ++i) {
            extremes[i] = std::abs(row[i]) > std::abs(extremes[i]) ? row[i] : extremes[i];
            poison[i] += row[i] * 0;
        }
    }
    std::array<float, kColumnsAtOnce> inverses{};
    for (int64_t i = 0; i < patch.columns; ++i) {
        const float scale = extremes[i] / -middle + poison[i];
        out.scales.data<float>()[place + i * blocks] = scale;
        inverses[i] = std::isnormal(scale) ? 1 / scale : 0;
    }
    const int64_t fields = 8 / bits;
    for (int64_t byte = 0; byte < bytes; ++byte) {
        std::array<int32_t, kColumnsAtOnce> packed{};
        for (int64_t field = 0; field < fields; ++field) {
            patch.read_row(byte * fields + field, row);
            for (int64_t i = 0; i < kColumnsAtOnce; ++i) {
                const float code = std::min(2 * middle - 1, row[i] * inverses[i] + middle + 0.5F);
                packed[i] |= static_cast<int32_t>(code) << (field * bits);
            }
        }
        uint8_t* to = out.codes.data<uint8_t>() + place * bytes + byte;
        for (int64_t i = 0; i < patch.columns; ++i) {
            to[i * blocks * bytes] = packed[i];
        }
    }
}

}  // namespace

BlockWeights quantize_blocks(const Tensor& matrix, bool transposed, int64_t bits, int64_t block) {
    const int64_t depth = matrix.shape()[transposed ? 1 : 0];
    const int64_t columns = matrix.shape()[transposed ? 0 : 1];
    const int64_t blocks = (depth + block - 1) / block;
    BlockWeights out{Tensor({DType::U8, {columns, blocks, block * bits / 8}}),
                     Tensor({DType::F32, {columns, blocks}})};
    const int64_t depth_stride = transposed ? 1 : columns;
    const int64_t column_stride = transposed ? depth : 1;
    const int64_t groups = (columns + kColumnsAtOnce - 1) / kColumnsAtOnce;
    parallel_for(groups * blocks, block * kColumnsAtOnce, [&](Share share) {
        for (int64_t number = share.begin; number < share.end; ++number) {
            const int64_t column = number % groups * kColumnsAtOnce;
            const int64_t k = number / groups * block;
            quantize_patch({matrix.data<float>() + k * depth_stride + column * column_stride,
                            std::min(block, depth - k), std::min(kColumnsAtOnce, columns - column),
                            depth_stride, column_stride},
                           bits, column * blocks + k / block, out);
        }
    });
    return out;
}

}  // namespace opscope::engine

#include "engine/cpu/products/dynamic_product.h"

#include <algorithm>
#include <numeric>

#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

struct Range {
    float scale = 1;
    uint8_t zero = 0;
};

Range range_of(std::span<const float> values) {
    float low = 0;
    float high = 0;
    for (const float value : values) {
        low = std::min(low, value);
        high = std::max(high, value);
    }
    Range range{low == high ? 1 : (high - low) / 255};
    const float zero = -low / range.scale;
    simd::quantize(&zero, 1, 0, &range.zero, 1);
    return range;
}

// With data a and weights w, a sum of (a - za)(w - zw) is sum a w - zw sum a - za sum (w - zw).
class Multiplier {
public:
    Multiplier(const DynamicProduct& problem, Kernel integers)
        : rows_(problem.rows),
          depth_(problem.levels.shape()[0]),
          columns_(problem.levels.shape()[1]),
          scales_(problem.scales),
          zeros_(problem.zeros),
          totals_(columns_),
          integers_(std::move(integers)) {
        const auto levels = problem.levels.span<int8_t>();
        const auto zeros = zeros_.span<int32_t>();
        for (int64_t i = 0; i < depth_ * columns_; ++i) {
            totals_[i % columns_] += levels[i] - zeros[i % columns_];
        }
    }

    // The integer product's own, then the sums, the rows over their scale, and their levels.
    [[nodiscard]] size_t scratch_bytes() const {
        return aligned_size(integers_.scratch_bytes) + rows_ * (4 * columns_ + 5 * depth_);
    }

    void operator()(const Buffers& io) {
        const size_t count = rows_ * depth_;
        auto* sums = reinterpret_cast<int32_t*>(io.scratch + aligned_size(integers_.scratch_bytes));
        auto* scaled = reinterpret_cast<float*>(sums + rows_ * columns_);
        auto* levels = reinterpret_cast<uint8_t*>(scaled + count);
        const Range range = range_of({io.in<float>(kData), count});
        simd::arithmetic(simd::Arithmetic::Div, io.in<float>(kData), 1, &range.scale, 0, scaled,
                         count);
        simd::quantize(scaled, 1, range.zero, levels, count);
        operands_.inputs[kData] = levels;
        operands_.inputs[kWeights] = io.in(kWeights);
        operands_.outputs[0] = sums;
        operands_.scratch = io.scratch;
        integers_.run(operands_);
        for (int64_t row = 0; row < rows_; ++row) {
            finish(levels + row * depth_, range, sums + row * columns_,
                   io.out<float>() + row * columns_);
        }
    }

private:
    // In wrapping arithmetic, like the sums.
    void finish(const uint8_t* levels, Range range, const int32_t* sums, float* out) const {
        const uint32_t total = std::accumulate(levels, levels + depth_, 0U);
        const int32_t* zeros = zeros_.span<int32_t>().data();
        const float* scales = scales_.span<float>().data();
        for (int64_t i = 0, count = columns_; i < count; ++i) {
            const auto sum =
                static_cast<int32_t>(sums[i] - zeros[i] * total - range.zero * totals_[i]);
            out[i] = static_cast<float>(sum) * (range.scale * scales[i]);
        }
    }

    int64_t rows_;
    int64_t depth_;
    int64_t columns_;
    Tensor scales_;
    Tensor zeros_;
    std::vector<uint32_t> totals_;
    Kernel integers_;
    Buffers operands_{{nullptr, nullptr}, {nullptr}};
};

}  // namespace

Kernel dynamic_product(const DynamicProduct& problem, BackendKind backend) {
    Kernel kernel =
        exact_integer_product({problem.rows, DType::U8, problem.levels, problem.derived}, backend);
    const Multiplier multiplier(problem, kernel);
    kernel.scratch_bytes = multiplier.scratch_bytes();
    kernel.run = multiplier;
    return kernel;
}

}  // namespace opscope::engine

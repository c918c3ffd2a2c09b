// GroupedMatMul, the product of a mixture of experts: each row picks the weights that it meets.
#include <algorithm>
#include <numeric>

#include "engine/cpu/libraries.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

Types infer_grouped(const Context& context) {
    const TensorType& x = context.in(0);
    const TensorType& weights = context.in(1);
    const TensorType& picks = context.in(2);
    const int depth = context.attributes().flag("transB") ? 2 : 1;
    require(x.rank() == 2 && weights.rank() == 3 && picks.rank() == 2 &&
                picks.dtype == DType::I64 && weights.dtype == DType::F32 &&
                x.shape[1] == weights.shape[depth] && x.shape[0] == picks.shape[0],
            "cannot multiply {} by the groups {} of {}", x.text(), picks.text(), weights.text());
    return {{DType::F32, {x.shape[0], picks.shape[1], weights.shape[3 - depth]}}};
}

// The picks are sorted by group, so that each group's weights are read once, in one product.
Kernel prepare_grouped(const Context& context) {
    const int64_t count = context.in(2).count();
    const int64_t each = context.in(2).shape[1];
    const int64_t groups = context.in(1).shape[0];
    const int64_t depth = context.in(0).shape[1];
    const int64_t columns = context.out().shape[2];
    const bool transposed = context.attributes().flag("transB");
    const size_t order_bytes = aligned_size(count * sizeof(int64_t));
    const auto run = [=](const Buffers& io) {
        const std::span order(reinterpret_cast<int64_t*>(io.scratch), count);
        auto* rows = reinterpret_cast<float*>(io.scratch + order_bytes);
        float* products = rows + count * depth;
        const auto* picks = io.in<int64_t>(2);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, {}, [=](int64_t i) { return std::pair(picks[i], i); });
        for (int64_t first = 0, end = 0; first < count; first = end) {
            const int64_t group = picks[order[first]];
            require(group >= 0 && group < groups,
                    "group {} is out of range for {} groups; check the input data", group, groups);
            for (; end < count && picks[order[end]] == group; ++end) {
                std::copy_n(io.in<float>(0) + order[end] / each * depth, depth,
                            rows + (end - first) * depth);
            }
            openblas::multiply(end - first, depth, columns, {rows, depth},
                               {io.in<float>(1) + group * depth * columns,
                                transposed ? depth : columns, transposed},
                               products, columns);
            for (int64_t i = first; i < end; ++i) {
                std::copy_n(products + (i - first) * columns, columns,
                            io.out<float>() + order[i] * columns);
            }
        }
    };
    return {.implementation = "openblas:grouped",
            .run = run,
            .scratch_bytes = order_bytes + count * (depth + columns) * sizeof(float)};
}

Symbols expand_grouped(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Symbol& picks = node.in(2);
    require(is_integer(picks.dtype()), "its groups must be integers");
    const Symbol bias = node.has(3) ? node.in(3).gather(0, picks) : Symbol();
    if (x.dtype() != DType::F32 || x.count() == 0) {
        const Symbol weights = node.in(1).gather(0, picks);
        return {matmul(x.unsqueeze(1).unsqueeze(1),
                       node.attributes().flag("transB") ? weights.move_axis(-1, -2) : weights)
                    .squeeze(2) +
                bias};
    }
    if (!node.has(3) && picks.dtype() == DType::I64) {
        return {};
    }
    return {node.again({x, node.in(1), picks.cast(DType::I64)}, node.attributes().values)[0] +
            bias};
}

constexpr auto kExpertOperators = std::to_array<Operator>({
    Operator{"GroupedMatMul", 3, 4, "transB", infer_grouped, prepare_grouped, dense_cost}.with(
        expand_grouped),
});

}  // namespace

std::span<const Operator> expert_operators() {
    return kExpertOperators;
}

}  // namespace opscope::engine

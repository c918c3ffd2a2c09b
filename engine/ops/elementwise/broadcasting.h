// What the element-by-element operators share: rows of arithmetic, and the loop around them.
#pragma once

#include "engine/core/scalar.h"
#include "engine/ops/families.h"

namespace opscope::engine {

// Steps that are known at compile time let a loop vectorise.
using StepOne = std::integral_constant<int64_t, 1>;
using StepZero = std::integral_constant<int64_t, 0>;

// The output of a row is always contiguous, since the loop follows its memory order.
template <typename Out, typename In, typename Function>
void unary_row(const Row& row) {
    Out* out = row.at<Out>(0);
    const In* in = row.at<In>(1);
    for (int64_t i = 0, count = row.count; i < count; ++i) {
        out[i] = convert<Out>(Function{}(in[i]));
    }
}

template <typename Out, typename In, typename Function>
void binary_row(const Row& row) {
    const auto loop = [out = row.at<Out>(0), a = row.at<In>(1), b = row.at<In>(2),
                       count = row.count](auto a_step, auto b_step) {
        for (int64_t i = 0; i < count; ++i) {
            out[i] = convert<Out>(Function{}(a[i * a_step], b[i * b_step]));
        }
    };
    if constexpr (std::is_same_v<In, float> || std::is_same_v<In, uint8_t>) {
        if (row.step[1] == 1 && row.step[2] <= 1) {
            return row.step[2] == 1 ? loop(StepOne{}, StepOne{}) : loop(StepOne{}, StepZero{});
        }
    }
    loop(row.step[1], row.step[2]);
}

/// Over the first output, and these inputs or else all of the node's.
StridedLoop broadcast_loop(const Context& context, const Types& inputs);
StridedLoop broadcast_loop(const Context& context);

Kernel row_kernel(const Context& context, RowFunction row,
                  std::string_view name = "loop:broadcast");

/// One output, of the shape that all inputs broadcast to.
Types broadcast_to(DType dtype, const Context& context);

/// Before opset 7, the attributes `broadcast` and `axis` said where the second input lines up.
Symbols expand_old_broadcast(const Expansion& node);

constexpr Operator elementwise_row(std::string_view name, int inputs,
                                   Types (*infer)(const Context&),
                                   Kernel (*prepare)(const Context&),
                                   std::string_view attributes = "") {
    return {name,
            inputs == kAnyNumber ? 1 : inputs,
            inputs,
            attributes,
            infer,
            prepare,
            cost_per_element<1>,
            LayoutRule::Follows};
}

}  // namespace opscope::engine

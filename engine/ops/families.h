// The families of the operator table, and the pieces that several of them share.
#pragma once

#include "engine/ops/operator.h"

namespace opscope::engine {

std::span<const Operator> activation_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> gather_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> product_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> view_operators();
std::span<const Operator> window_operators();

/// The bytes of all inputs and outputs: the least traffic that the operator can cause.
double touched_bytes(const Context& context);

/// `Flops` operations for each element of the output.
template <int Flops>
Cost cost_per_element(const Context& context) {
    return {Flops * static_cast<double>(context.out().count()), touched_bytes(context)};
}

/// For an operator that reads only the elements that it writes.
Cost cost_of_moving(const Context& context);

/// Which of `rank` axes the list names. Throws on a repeat.
std::vector<bool> axis_set(const Shape& axes, int64_t rank);

}  // namespace opscope::engine

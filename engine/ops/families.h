// The families of the operator table, and the pieces that several of them share.
#pragma once

#include "engine/cpu/movement/strided.h"
#include "engine/ops/expansion.h"

namespace opscope::engine {

std::span<const Operator> activation_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> classical_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> detection_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> expert_operators();
std::span<const Operator> gather_operators();
std::span<const Operator> gguf_operators();
std::span<const Operator> integer_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> math_operators();
std::span<const Operator> microsoft_few_bit_operators();
std::span<const Operator> microsoft_fused_operators();
std::span<const Operator> microsoft_quantized_operators();
std::span<const Operator> microsoft_transformer_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> optimizer_operators();
std::span<const Operator> ordering_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> product_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> rearranging_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> string_operators();
std::span<const Operator> view_operators();

/// The bytes of all inputs and outputs: the least traffic that the operator can cause.
double touched_bytes(const Context& context);

/// `Flops` operations for each element of the output.
template <int Flops>
Cost cost_per_element(const Context& context) {
    return {Flops * static_cast<double>(context.out().count()), touched_bytes(context)};
}

/// For an operator that reads only the elements that it writes.
Cost cost_of_moving(const Context& context);

/// A kernel that exists at both index widths. `make` gets a zero of the index type, and returns
/// the function to run.
template <typename Make>
Kernel indexed_kernel(const Context& context, std::string_view name, const Make& make,
                      size_t scratch_bytes = 0) {
    using Run = decltype(Kernel::run);
    return {.implementation = indexed_name(name, context.index()),
            .run = visit_index(context.index(), [&](auto zero) -> Run { return make(zero); }),
            .scratch_bytes = scratch_bytes,
            .keys = {"index"}};
}

/// A tensor as it lies in memory, around one axis.
struct Extent {
    int64_t outer = 1;
    int64_t length = 1;
    int64_t inner = 1;
};

Extent extent_around(const TensorType& type, int axis);

/// Along one axis of an f32 tensor, each new element is a weighted sum of `taps` old ones.
Symbol resampled(const Symbol& x, int axis, int64_t taps, const Shape& positions,
                 const std::vector<float>& weights);

/// Which of `rank` axes the list names. Throws on a repeat.
std::vector<bool> axis_set(const Shape& axes, int64_t rank);

}  // namespace opscope::engine

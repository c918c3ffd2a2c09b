// The internal operators that passes make, and how a node carries its epilogue.
#pragma once

#include "engine/cpu/backend.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// Data (..., depth) times constant weights (depth, columns), or their transpose if the attribute
/// `transposed` is set. Its inputs are in the order of `Operand`.
inline constexpr const char* kDense = "Dense";
/// Conv with an epilogue.
inline constexpr const char* kFusedConv = "FusedConv";
/// f32 to u8 or i8, by the attributes `to`, `scale` and `shift`.
inline constexpr const char* kQuantize = "Quantize";
/// The product and the convolution on int8, with i8 weights of shape (groups or
/// batch, depth, columns). Without `kScales` their result is i32. With them it is f32 and may have
/// an epilogue, which the attributes `to`, `output_scale` and `output_zero` quantize again.
inline constexpr const char* kIntegerDense = "IntegerDense";
inline constexpr const char* kIntegerConv = "IntegerConv";
/// An attribute of those that the quantization pass makes. They run on the back end's product even
/// where it can saturate, and quantize again by the attributes of `kQuantize`.
inline constexpr const char* kCalibrated = "calibrated";
/// From each column's sum to f32.
inline constexpr int kScales = 4;
/// Their further inputs, all i32: what each column's sum starts from, the weights' zero for each
/// column unless all are 0, and the data's zero, with which a convolution pads.
inline constexpr int kOffsets = 5;
inline constexpr int kWeightZeros = 6;
inline constexpr int kDataZero = 7;
/// QuantizeLinear and DequantizeLinear on u8 or i8, with an f32 scale and zero that broadcast.
inline constexpr const char* kToLevels = "ToLevels";
inline constexpr const char* kFromLevels = "FromLevels";
/// An attribute of a dense layer whose input `kResidual` multiplies its result.
inline constexpr const char* kGated = "gated";
/// A copy into another layout.
inline constexpr const char* kReorder = "Reorder";

inline void set_activation(Node& node, const Activation& activation) {
    node.attributes.values["activation"] = static_cast<int64_t>(activation.kind);
    node.attributes.values["alpha"] = activation.alpha;
    node.attributes.values["beta"] = activation.beta;
}

inline Epilogue epilogue_of(const Node& node) {
    const bool gated = node.attributes.flag(kGated);
    return {node.input(kBias) != kAbsent,
            node.input(kResidual) != kAbsent && !gated,
            {static_cast<Activation::Kind>(node.attributes.integer("activation", 0)),
             node.attributes.get("alpha", 0.0F), node.attributes.get("beta", 0.0F)},
            gated};
}

/// The type of a product's result: 16-bit operands are summed in f32.
inline DType sum_type(DType operands) {
    return is_narrow_float(operands) ? DType::F32 : operands;
}

/// Of a Dense node.
Cost dense_cost(const Context& context);

}  // namespace opscope::engine

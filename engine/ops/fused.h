// The internal operators that passes make, and how a node carries its epilogue.
#pragma once

#include "engine/backends/backend.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// Data (..., depth) times constant weights (depth, columns), or their transpose if the attribute
/// `transposed` is set. Its inputs are in the order of `Operand`.
inline constexpr const char* kDense = "Dense";
/// Conv with an epilogue.
inline constexpr const char* kFusedConv = "FusedConv";
/// f32 to u8 or i8, by the attributes `to`, `scale` and `shift`.
inline constexpr const char* kQuantize = "Quantize";
/// Dense on int8 data and weights. Its bias is i32, and it has a fifth input, `kScales`, that
/// turns each column's sum into f32.
inline constexpr const char* kQuantizedDense = "QuantizedDense";
inline constexpr int kScales = 4;
/// A copy into another layout.
inline constexpr const char* kReorder = "Reorder";

inline void set_activation(Node& node, const Activation& activation) {
    node.attributes.values["activation"] = static_cast<int64_t>(activation.kind);
    node.attributes.values["alpha"] = activation.alpha;
    node.attributes.values["beta"] = activation.beta;
}

inline Epilogue epilogue_of(const Node& node) {
    return {node.input(kBias) != kAbsent,
            node.input(kResidual) != kAbsent,
            {static_cast<Activation::Kind>(node.attributes.integer("activation", 0)),
             node.attributes.get("alpha", 0.0F), node.attributes.get("beta", 0.0F)}};
}

/// Of a Dense node, quantized or not.
Cost dense_cost(const Context& context);

}  // namespace opscope::engine

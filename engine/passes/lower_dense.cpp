#include "engine/ops/fused.h"
#include "engine/passes/narrow_files.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

Tensor scaled(const Tensor& tensor, float factor) {
    if (factor == 1) {
        return tensor;
    }
    const Tensor result(tensor.type());
    auto* to = result.data<float>();
    for (const float value : tensor.span<float>()) {
        *to++ = value * factor;
    }
    return result;
}

// The constant addend of a Gemm, as one value for each column. Returns false if it is no such
// thing.
bool lower_bias(Graph& graph, Node& node) {
    const ValueId addend = node.input(kBias);
    const float beta = node.attributes.get("beta", 1.0F);
    if (addend == kAbsent || beta == 0) {
        node.inputs.resize(2);
        return true;
    }
    const TensorType type = graph.type(addend);
    if (!graph.is_constant(addend) || (type.rank() == 2 && type.shape[0] != 1)) {
        return false;
    }
    const Tensor given = scaled(graph.values[addend].constant, beta);
    const int64_t columns = graph.type(node.outputs[0]).shape[1];
    const Tensor bias({DType::F32, {columns}});
    for (int64_t i = 0; i < columns; ++i) {
        bias.data<float>()[i] = given.data<float>()[type.count() == 1 ? 0 : i];
    }
    node.inputs[kBias] = graph.add_constant(graph.values[addend].name, bias);
    return true;
}

}  // namespace

void lower_dense(Graph& graph, DerivedConstants& derived) {
    bool drops_constants = false;
    for (Node& node : graph.nodes) {
        if ((node.op != "MatMul" && node.op != "Gemm") ||
            !graph.is_constant(node.inputs[kWeights])) {
            continue;
        }
        const Value weights = graph.values[node.inputs[kWeights]];
        if (weights.type.dtype != DType::F32 || weights.type.rank() != 2 ||
            weights.type.count() == 0 || node.attributes.flag("transA") ||
            !lower_bias(graph, node)) {
            continue;
        }
        if (const float alpha = node.attributes.get("alpha", 1.0F); alpha != 1) {
            const auto scale = [&] { return std::vector{scaled(weights.constant, alpha)}; };
            node.inputs[kWeights] = graph.add_constant(
                weights.name, derived.get(node, "scaled", {weights.constant}, scale)[0]);
        }
        AttributeMap kept{{"transposed", node.attributes.integer("transB", 0)}};
        kept.insert(node.attributes.values.extract(kStoredAs));
        node.attributes = {std::move(kept)};
        drops_constants = drops_constants || node.op == "Gemm";
        node.op = kDense;
    }
    if (drops_constants) {
        prune(graph);
    }
}

}  // namespace opscope::engine

#include "engine/convert/layers.h"

#include <algorithm>

#include "engine/cpu/backend.h"

namespace opscope::engine {
namespace {

bool is_plain_gemm(const Node& node) {
    return node.op == "Gemm" && !node.attributes.flag("transA") &&
           node.attributes.get("alpha", 1.0F) == 1 && node.attributes.get("beta", 1.0F) == 1;
}

std::optional<WeightedLayer> layer_of(const Node& node, const std::vector<Tensor>& constants) {
    const bool convolution = node.op == "Conv";
    if ((!convolution && node.op != "MatMul" && !is_plain_gemm(node)) || node.inputs.size() < 2) {
        return std::nullopt;
    }
    const Tensor& weights = constants[node.inputs[kWeights]];
    const Tensor bias = node.input(kBias) == kAbsent ? Tensor() : constants[node.inputs[kBias]];
    if (!weights.exists() || weights.type().dtype != DType::F32 || weights.type().count() == 0 ||
        (convolution ? weights.type().rank() < 3 : weights.type().rank() != 2) ||
        bias.exists() != (node.input(kBias) != kAbsent)) {
        return std::nullopt;
    }
    const int64_t rows = weights.shape()[0];
    return WeightedLayer{.convolution = convolution,
                         .weights = {weights.reshaped({rows, weights.type().count() / rows}),
                                     convolution || node.attributes.flag("transB")},
                         .weight_shape = weights.shape(),
                         .bias = bias};
}

}  // namespace

std::vector<Tensor> constants_of(const Graph& graph) {
    std::vector<Tensor> constants(graph.values.size());
    std::ranges::transform(graph.values, constants.begin(), &Value::constant);
    for (const Node& node : graph.nodes) {
        if (node.op == "Constant" && node.attributes.has("value") && !node.outputs.empty()) {
            constants[node.outputs[0]] = node.attributes.get<Tensor>("value");
        } else if (node.op == "Identity" && node.input(0) != kAbsent && !node.outputs.empty()) {
            constants[node.outputs[0]] = constants[node.inputs[0]];
        }
    }
    return constants;
}

std::vector<WeightedLayer> find_layers(const Graph& graph) {
    const std::vector<Tensor> constants = constants_of(graph);
    const std::vector<int> uses = count_uses(graph);
    std::map<ValueId, ValueId> clamped;
    std::map<ValueId, std::pair<size_t, Tensor>> added;
    for (const Node& node : graph.nodes) {
        for (size_t i = 0; i < 2 && node.op == "Add" && node.inputs.size() == 2; ++i) {
            if (uses[node.inputs[i]] == 1 && constants[node.inputs[1 - i]].exists()) {
                added[node.inputs[i]] = {&node - graph.nodes.data(), constants[node.inputs[1 - i]]};
            }
        }
        if ((node.op == "Relu" || node.op == "Clip") && uses[node.inputs[0]] == 1) {
            clamped[node.inputs[0]] = node.outputs[0];
        }
    }
    std::vector<WeightedLayer> layers;
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
        const Node& node = graph.nodes[position];
        if (std::optional<WeightedLayer> layer = layer_of(node, constants)) {
            layer->node = position;
            if (const auto sum = added.find(node.outputs[0]);
                node.op == "MatMul" && sum != added.end() &&
                sum->second.second.shape() == Shape{layer->weight_shape[1]}) {
                std::tie(layer->adder, layer->addend) = sum->second;
            }
            const ValueId result =
                clamped.contains(node.outputs[0]) ? clamped[node.outputs[0]] : node.outputs[0];
            if (layer->convolution &&
                std::ranges::count(graph.outputs, result, &GraphOutput::value) == 0) {
                layer->result = result;
            }
            layers.push_back(*std::move(layer));
        }
    }
    return layers;
}

}  // namespace opscope::engine

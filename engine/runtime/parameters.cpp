// Tells a model's weights from its other stored tensors, which a file does not do.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "engine/core/conversion.h"
#include "engine/runtime/training.h"

namespace opscope::engine {
namespace {

// Whether the operator reads that input as a statistic or a setting.
bool is_setting(const std::string& op, size_t input) {
    static const std::map<std::string, size_t> first{
        {"BatchNormalization", 3},
        {"Clip", 1},
        {"DequantizeLinear", 1},
        {"Dropout", 1},
        {"NegativeLogLikelihoodLoss", 2},
        {"NonMaxSuppression", 2},
        {"OneHot", 0},
        {"Pad", 1},
        {"Pow", 1},
        {"QuantizeLinear", 1},
        {"Range", 0},
        {"Resize", 1},
        {"RotaryEmbedding", 1},
        {"SoftmaxCrossEntropyLoss", 2},
        {"Upsample", 1},
        {"mxnet.BatchNorm", 3},
        {"mxnet._contrib_BatchNormWithReLU", 3},
    };
    const auto found = first.find(op);
    return found != first.end() && input >= found->second;
}

bool is_layer(const std::string& op) {
    static const std::set<std::string> layers{"Conv", "ConvTranspose", "DeformConv", "GRU", "Gemm",
                                              "LSTM", "MatMul",        "PRelu",      "RNN"};
    return layers.contains(op) || op.ends_with("Normalization") || op.starts_with("mxnet.");
}

bool passes_on(const Node& node) {
    static const std::set<std::string> views{"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
    return views.contains(node.op) && node.outputs.size() == 1;
}

class Readers {
public:
    explicit Readers(const Graph& graph) { visit(graph.nodes); }

    std::set<ValueId> as_data;
    std::set<ValueId> as_setting;
    std::set<ValueId> in_layer;  // as a layer's operand, or as the bias after a MatMul

private:
    // NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
    void visit(const std::vector<Node>& nodes) {
        for (const Node& node : nodes) {
            const bool adds_bias = node.op == "Add" && (products_.contains(node.input(0)) ||
                                                        products_.contains(node.input(1)));
            for (size_t i = 0; i < node.inputs.size(); ++i) {
                (is_setting(node.op, i) ? as_setting : as_data).insert(node.inputs[i]);
                if (adds_bias || is_layer(node.op)) {
                    in_layer.insert(node.inputs[i]);
                }
            }
            if (node.op == "MatMul") {
                products_.insert(node.outputs.begin(), node.outputs.end());
            }
            for (const auto& [name, attribute] : node.attributes.values) {
                if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
                    visit((*body)->nodes);
                }
            }
        }
        for (const Node& node : nodes | std::views::reverse) {
            if (passes_on(node) && as_setting.contains(node.outputs[0])) {
                as_setting.insert(node.input(0));
            }
        }
    }

    std::set<ValueId> products_;
};

// An additive mask holds infinities, or the lowest number in their place.
bool is_mask(const Tensor& tensor) {
    const DType dtype = tensor.type().dtype;
    const float lowest = dtype == DType::F16 ? -6e4F : -1e30F;
    const Tensor wide = dtype == DType::F32 ? tensor : cast(tensor, DType::F32);
    return std::ranges::any_of(wide.span<float>(), [&](float x) { return x < lowest; });
}

}  // namespace

std::vector<bool> find_parameters(const Graph& graph) {
    const Readers readers(graph);
    std::vector<bool> parameters(graph.values.size());
    for (const ValueId id : readers.as_data) {
        if (id == kAbsent || readers.as_setting.contains(id)) {
            continue;
        }
        const Value& value = graph.values[id];
        const TensorType& type = value.type;
        parameters[id] =
            value.open ||
            (value.constant.exists() && !value.fixed && is_float(type.dtype) && type.rank() > 0 &&
             type.count() > (readers.in_layer.contains(id) ? 0 : 1) && !is_mask(value.constant));
    }
    return parameters;
}

}  // namespace opscope::engine

// The com.microsoft layers with an activation, which ONNX Runtime writes when it saves an optimised
// model.
#include "common/text.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// `parameters` are by name: alpha, beta and gamma.
Symbol named_activation(const Expansion& node, const Symbol& x, const Attributes& parameters) {
    if (node.attributes().text("activation", "").empty()) {
        return x;
    }
    std::ignore = node.attributes().choice(
        "activation",
        "Clip Elu HardSigmoid HardSwish LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid "
        "Softplus Softsign Tanh ThresholdedRelu");
    const auto& name = node.attributes().get<std::string>("activation");
    if (name == "Clip") {
        return make("Clip", {x, x.scalar(parameters.get<float>("alpha")),
                             x.scalar(parameters.get<float>("beta"))});
    }
    if (name == "ScaledTanh" || name == "ParametricSoftplus") {
        return (x * parameters.get<float>("beta")).map(name == "ScaledTanh" ? "Tanh" : "Softplus") *
               parameters.get<float>("alpha");
    }
    return x.map(name, parameters.values);
}

Symbols expand_fused_convolution(const Expansion& node) {
    const auto values = node.attributes().get("activation_params", std::vector<float>());
    require(values.size() <= 2, "has {} activation_params, and takes at most 2", values.size());
    Attributes parameters;
    for (size_t i = 0; i < values.size(); ++i) {
        parameters.values[i == 0 ? "alpha" : "beta"] = values[i];
    }
    const Symbol product = make("Conv", {node.in(0), node.in(1), node.optional(2)},
                                node.some("auto_pad dilations group kernel_shape pads strides"));
    return {named_activation(node, product + node.optional(3), parameters)};
}

Symbols expand_fused_gemm(const Expansion& node) {
    Attributes parameters;
    for (const auto& [name, value] :
         node.some("activation_alpha activation_beta activation_gamma")) {
        parameters.values[split(name, "_")[1]] = value;
    }
    return {named_activation(
        node, make("Gemm", node.inputs(), node.some("alpha beta transA transB")), parameters)};
}

constexpr auto kMicrosoftFusedOperators = std::to_array<Operator>({
    composite("com.microsoft.FusedConv", 2, 4,
              "activation activation_params auto_pad dilations group kernel_shape pads strides",
              expand_fused_convolution, Takes::WideTypes),
    composite("com.microsoft.FusedGemm", 2, 3,
              "activation activation_alpha activation_beta activation_gamma alpha beta transA "
              "transB",
              expand_fused_gemm, Takes::WideTypes),
});

}  // namespace

std::span<const Operator> microsoft_fused_operators() {
    return kMicrosoftFusedOperators;
}

}  // namespace opscope::engine

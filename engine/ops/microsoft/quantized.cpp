// The com.microsoft operators that ONNX Runtime's 8-bit quantizers write.
#include "engine/ops/families.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

// Levels, their scale and their zero follow each other among the inputs.
Symbol real(const Expansion& node, size_t first) {
    return make("DequantizeLinear", {node.in(first), node.in(first + 1), node.optional(first + 2)});
}

Symbols leveled(const Expansion& node, const Symbol& result, size_t scale, size_t typed_like = 0) {
    const Symbol zero = node.has(scale + 1) ? node.in(scale + 1) : node.in(typed_like).scalar(0);
    return {make("QuantizeLinear", {result, node.in(scale), zero})};
}

// "com.microsoft.QLinearAdd" does Add.
std::string plain_name(const Expansion& node) {
    return node.op().substr(std::string_view("com.microsoft.QLinear").size());
}

Symbols expand_binary(const Expansion& node) {
    return leveled(node, make(plain_name(node), {real(node, 0), real(node, 3)}), 6);
}

Symbols expand_unary(const Expansion& node) {
    AttributeMap attributes = node.attributes().values;
    attributes.erase("channels_last");
    const bool turned = node.attributes().flag("channels_last");
    const Symbol x = real(node, 0);
    const Symbol y = (turned ? x.move_axis(-1, 1) : x).map(plain_name(node), attributes);
    return leveled(node, turned ? y.move_axis(1, -1) : y, 3);
}

Symbols expand_softmax(const Expansion& node) {
    const Symbol x = real(node, 0);
    const int axis = node.axis(-1);
    return leveled(node,
                   node.attributes().integer("opset", 13) < 13
                       ? x.map("Flatten", {{"axis", axis}}).map("Softmax").reshape(x.shape())
                       : x.map("Softmax", {{"axis", axis}}),
                   3);
}

Symbols expand_concat(const Expansion& node) {
    Symbols parts;
    for (size_t first = 2; first < node.inputs().size(); first += 3) {
        const auto same = [&](size_t a, size_t b) {
            return node.in(a).is_constant() && node.in(b).is_constant() &&
                   node.in(a).number() == node.in(b).number();
        };
        parts.push_back(same(0, first + 1) && same(1, first + 2)
                            ? node.in(first)
                            : leveled(node, real(node, first), 0)[0]);
    }
    return {concat(parts, node.attributes().get<int64_t>("axis"))};
}

Symbols expand_where(const Expansion& node) {
    return leveled(node, where(node.in(0), real(node, 1), real(node, 4)), 7, 1);
}

Symbols expand_gemm(const Expansion& node) {
    const auto operand = [&](size_t first, std::string_view flag, double factor) {
        const Symbol& levels = node.in(first);
        return Quantized{node.attributes().flag(flag) ? levels.transpose({1, 0}) : levels,
                         node.in(first + 1) * factor, node.optional(first + 2)};
    };
    const Quantized a = operand(0, "transA", node.attributes().get("alpha", 1.0F));
    const Quantized b = operand(3, "transB", 1);
    const bool per_row = node.has(6) && node.in(6).rank() == 2 && node.in(6).size(0) > 1;
    const Symbol product =
        per_row ? integer_matmul(a, b, {}) + node.in(6).cast(DType::F32) * (a.scale * b.scale)
                : integer_matmul(a, b, node.optional(6));
    return node.has(7) ? leveled(node, product, 7) : Symbols{product};
}

Symbols expand_dynamic_matmul(const Expansion& node) {
    return {dynamic_matmul(node.in(0), {node.in(1), node.in(2), node.optional(3)}) +
            node.optional(4)};
}

Symbols expand_to_float(const Expansion& node) {
    return {integer_matmul({node.in(0), node.in(2), node.optional(4)},
                           {node.in(1), node.in(3), node.optional(5)}, {}) +
            node.optional(6)};
}

constexpr auto kMicrosoftQuantizedOperators = std::to_array<Operator>({
    composite("com.microsoft.DynamicQuantizeMatMul", 3, 5, "", expand_dynamic_matmul),
    composite("com.microsoft.MatMulIntegerToFloat", 4, 7, "", expand_to_float, Takes::WideTypes),
    composite("com.microsoft.QGemm", 6, 9, "alpha transA transB", expand_gemm),
    composite("com.microsoft.QLinearAdd", 7, 8, "", expand_binary),
    composite("com.microsoft.QLinearAveragePool", 4, 5,
              "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
              expand_unary),
    composite("com.microsoft.QLinearConcat", 5, kAnyNumber, "axis", expand_concat),
    composite("com.microsoft.QLinearGlobalAveragePool", 5, 5, "channels_last", expand_unary),
    composite("com.microsoft.QLinearLeakyRelu", 4, 5, "alpha", expand_unary),
    composite("com.microsoft.QLinearMul", 7, 8, "", expand_binary),
    composite("com.microsoft.QLinearReduceMean", 4, 5, "axes keepdims", expand_unary),
    composite("com.microsoft.QLinearSigmoid", 4, 5, "", expand_unary),
    composite("com.microsoft.QLinearSoftmax", 4, 5, "axis opset", expand_softmax),
    composite("com.microsoft.QLinearWhere", 9, 9, "", expand_where),
});

}  // namespace

std::span<const Operator> microsoft_quantized_operators() {
    return kMicrosoftQuantizedOperators;
}

}  // namespace opscope::engine

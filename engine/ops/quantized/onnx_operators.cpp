// ONNX's operators of quantized files: to levels and back, and products on levels.
#include <algorithm>

#include "engine/cpu/simd/levels.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/elementwise/broadcasting.h"
#include "engine/ops/fused.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

// Whether a row is contiguous, with one scale and one zero.
bool is_uniform(const Row& row) {
    return row.step[1] == 1 && row.step[2] == 0 && row.step[3] == 0;
}

template <typename Level>
void to_levels_row(const Row& row) {
    const int64_t block = is_uniform(row) ? row.count : 1;
    for (int64_t i = 0; i < row.count; i += block) {
        simd::to_levels(row.at<float>(1) + i * row.step[1],
                        {row.at<float>(2)[i * row.step[2]],
                         static_cast<int32_t>(row.at<float>(3)[i * row.step[3]]),
                         std::is_signed_v<Level>, true},
                        row.at<uint8_t>(0) + i, block);
    }
}

template <typename Level>
void from_levels_row(const Row& row) {
    const Level* levels = row.at<Level>(1);
    const float* scale = row.at<float>(2);
    const float* zero = row.at<float>(3);
    if (is_uniform(row)) {
        return simd::from_levels(levels, *zero, *scale, row.at<float>(0), row.count);
    }
    for (int64_t i = 0; i < row.count; ++i) {
        row.at<float>(0)[i] =
            (levels[i * row.step[1]] - zero[i * row.step[3]]) * scale[i * row.step[2]];
    }
}

Types infer_levels(const Context& context) {
    return broadcast_to(dtype_from_onnx(context.attributes().get<int64_t>("to")), context);
}

Kernel prepare_to_levels(const Context& context) {
    return row_kernel(
        context, context.out().dtype == DType::U8 ? to_levels_row<uint8_t> : to_levels_row<int8_t>,
        "simd:quantize");
}

Kernel prepare_from_levels(const Context& context) {
    return row_kernel(
        context,
        context.in(0).dtype == DType::U8 ? from_levels_row<uint8_t> : from_levels_row<int8_t>,
        "simd:dequantize");
}

// The scale or the zero, in a shape that broadcasts against the first input.
Symbol spread(const Expansion& node, size_t input) {
    const Symbol& x = node.in(0);
    if (!node.has(input)) {
        return node.constant(Tensor::scalar(0));
    }
    const Symbol& given = node.in(input);
    if (given.count() == 1) {
        return given.reshape({});
    }
    const int axis = node.axis(1);
    const int64_t block = node.attributes().integer("block_size", 0);
    Symbol result =
        block <= 0 ? given.along(axis, x.rank())
                   : given.gather(axis, node.list(counting(0, x.size(axis))) / node.integer(block));
    require(broadcast_shapes(result.shape(), x.shape()) == x.shape(),
            "input {} is {}, which does not fit {}", input, given.type().text(), x.type().text());
    return result;
}

Symbols expand_quantize(const Expansion& node) {
    const DType to = node.has(2) ? node.in(2).dtype() : node.dtype("output_dtype", DType::U8);
    const DType precision =
        node.dtype("precision", is_float(node.in(1).dtype()) ? node.in(1).dtype() : DType::F32);
    const DType divided = size_of(precision) == 1 ? DType::F32 : precision;
    const Symbol x = node.in(0).cast(divided);
    const Symbol scale = spread(node, 1).cast(divided);
    const Symbol zero = spread(node, 2).cast(DType::F32);
    if (is_int8(to) && divided == DType::F32) {
        return {make(kToLevels, {x, scale, zero}, {{"to", code_of(to)}})};
    }
    const Symbol scaled = (x / scale).cast(DType::F32);
    if (is_float(to)) {
        return {(node.has(2) ? scaled + zero : scaled)
                    .map("Cast", {{"to", code_of(to)},
                                  {"saturate", node.attributes().integer("saturate", 1)}})};
    }
    const double levels = std::ldexp(1.0, bits_of(to));
    const double low = is_signed(to) ? -levels / 2 : 0;
    return {
        make("Clip", {scaled.map("Round") + zero, zero.scalar(low), zero.scalar(low + levels - 1)})
            .cast(to)};
}

Symbols expand_dequantize(const Expansion& node) {
    const Symbol& levels = node.in(0);
    const DType to = node.dtype("output_dtype",
                                size_of(node.in(1).dtype()) == 1 ? DType::F32 : node.in(1).dtype());
    require(!node.has(2) ||
                (node.in(2).dtype() == levels.dtype() && node.in(2).count() == node.in(1).count()),
            "the zero point must have the type of the quantized values, and the size of the scale");
    const Symbol scale = spread(node, 1).cast(DType::F32);
    const Symbol zero = spread(node, 2).cast(DType::F32);
    if (!is_int8(levels.dtype())) {
        return {((levels.cast(DType::F32) - zero) * scale).cast(to)};
    }
    const Symbol real =
        make(kFromLevels, {levels, scale, zero}, {{"to", code_of(DType::F32)}}).cast(to);
    if (node.attributes().integer("block_size", 0) == 0) {
        real.set_quantized(
            {levels, node.in(1), node.optional(2), scale.count() == 1 ? 0 : node.axis(1)});
    }
    return {real};
}

Symbols expand_dynamic(const Expansion& node) {
    const Symbol& x = node.in(0);
    require(is_float(x.dtype()), "its input is {}, and must hold floats", x.type().text());
    const Symbol zero = x.scalar(0);
    const Symbol low = make("Min", {x.map("ReduceMin", {{"keepdims", 0}}), zero});
    const Symbol range = make("Max", {x.map("ReduceMax", {{"keepdims", 0}}), zero}) - low;
    const Symbol scale = where(make("Equal", {range, zero}), x.scalar(1), range / 255);
    const Symbol shift = make("QuantizeLinear", {low.map("Neg"), scale});
    return {make("QuantizeLinear", {x, scale, shift}), scale, shift};
}

Quantized operand(const Expansion& node, size_t first) {
    return {node.in(first), node.in(first + 1), node.optional(first + 2)};
}

Symbol requantized(const Expansion& node, const Symbol& real) {
    return make("QuantizeLinear", {real, node.in(6).cast(DType::F32), node.in(7)});
}

Quantized unscaled(const Expansion& node, size_t input) {
    return {node.in(input), {}, node.optional(input + 2)};
}

constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";

constexpr auto kQuantizationOperators = std::to_array<Operator>({
    composite("ConvInteger", 2, 4, kWindow,
              [](const Expansion& node) {
                  return Symbols{integer_convolution(unscaled(node, 0), unscaled(node, 1), {},
                                                     node.attributes().values)};
              }),
    composite("DequantizeLinear", 2, 3, "axis block_size output_dtype", expand_dequantize),
    composite("DynamicQuantizeLinear", 1, 1, "", expand_dynamic),
    elementwise_row(kFromLevels, 3, infer_levels, prepare_from_levels).hidden(),
    composite("MatMulInteger", 2, 4, "",
              [](const Expansion& node) {
                  return Symbols{integer_matmul(unscaled(node, 0), unscaled(node, 1), {})};
              }),
    composite("QLinearConv", 8, 9, kWindow,
              [](const Expansion& node) {
                  return Symbols{requantized(
                      node, integer_convolution(operand(node, 0), operand(node, 3),
                                                node.optional(8), node.attributes().values))};
              }),
    composite("QLinearMatMul", 8, 8, "",
              [](const Expansion& node) {
                  return Symbols{
                      requantized(node, integer_matmul(operand(node, 0), operand(node, 3), {}))};
              }),
    composite("QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate",
              expand_quantize),
    elementwise_row(kToLevels, 3, infer_levels, prepare_to_levels).hidden(),
    composite("com.microsoft.DequantizeLinear", 2, 3, "axis", expand_dequantize),
    composite("com.microsoft.QuantizeLinear", 2, 3, "axis", expand_quantize),
});

}  // namespace

std::span<const Operator> quantization_operators() {
    return kQuantizationOperators;
}

}  // namespace opscope::engine

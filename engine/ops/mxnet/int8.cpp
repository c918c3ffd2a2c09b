// The int8 operators, with the scales of MXNet's oneDNN path. Each 8-bit tensor travels with its
// real minimum and maximum. Where MXNet passes 32-bit sums on, these pass their real values.
#include <cmath>

#include "engine/core/conversion.h"
#include "engine/ops/mxnet/families.h"
#include "engine/ops/mxnet/weights.h"

namespace opscope::engine::mxnet {
namespace {

// The level that the end of a range maps to, before it saturates.
double top_level(DType dtype) {
    return dtype == DType::U8 ? 255.5 : 127.5;
}

Symbol never_zero(const Symbol& magnitude) {
    return make("Max", {magnitude, magnitude.scalar(1e-30)});
}

// The real value of one level, for magnitudes up to `reach`.
Symbol step_for(const Symbol& reach, DType dtype) {
    return never_zero(reach) / top_level(dtype);
}

// Both ends are f32 vectors of one element.
struct Range {
    Symbol low;
    Symbol high;

    [[nodiscard]] Symbol reach() const { return make("Max", {low.map("Abs"), high.map("Abs")}); }
    [[nodiscard]] Symbol step(DType dtype) const { return step_for(reach(), dtype).reshape({}); }
};

Range range_between(const Expansion& node, float low, float high) {
    return {node.constant(Tensor::scalar(low).reshaped({1})),
            node.constant(Tensor::scalar(high).reshaped({1}))};
}

// A seeded range reaches as far as `reach`.
Range range_at(const Expansion& node, size_t first, float reach = 1) {
    return {parameter(node, first, {1}, {-reach, 0}, DType::F32),
            parameter(node, first + 1, {1}, {reach, 0}, DType::F32)};
}

std::optional<Range> calibrated_range(const Expansion& node) {
    const Settings settings(node.attributes());
    if (!settings.has("min_calib_range") || !settings.has("max_calib_range")) {
        return std::nullopt;
    }
    return range_between(node, settings.real("min_calib_range"), settings.real("max_calib_range"));
}

Range measured_range(const Symbol& real) {
    const Symbol flat = real.reshape({real.count()});
    return {flat.reduce("ReduceMin", {0}), flat.reduce("ReduceMax", {0})};
}

Symbol zero_of(const Symbol& any, DType dtype, double level = 0) {
    return any.constant(cast(Tensor::scalar(static_cast<float>(level)), dtype));
}

Symbol levels_of(const Symbol& real, const Symbol& step, DType dtype) {
    return make("QuantizeLinear", {real, step, zero_of(real, dtype)});
}

Symbol real_of(const Symbol& levels, const Range& range) {
    if (is_float(levels.dtype())) {
        return levels;
    }
    require(is_int8(levels.dtype()), "takes 8-bit data, not {}", name_of(levels.dtype()));
    return make("DequantizeLinear", {levels, range.step(levels.dtype())});
}

Symbols quantized(const Symbol& real, const Range& range, DType dtype) {
    return {levels_of(real, range.step(dtype), dtype), range.low, range.high};
}

// To u8 with real zero at a level above 0. The reader's bias takes that level out again.
Symbols shifted(const Expansion& node, const Symbol& real) {
    const Settings settings(node.attributes());
    const float low = settings.real("min_calib_range");
    const float width = settings.real("max_calib_range") - low;
    require(width > 0, "the calibrated range is empty");
    const Range range = range_between(node, 0, width);
    const Symbol step = range.step(DType::U8);
    const double shift = std::round(-low * top_level(DType::U8) / width);
    return {shift >= 0 && shift <= 255
                ? make("QuantizeLinear", {real, step, zero_of(real, DType::U8, shift)})
                : levels_of(real + step * shift, step, DType::U8),
            range.low, range.high};
}

// Quantizing to i8 reports a symmetric range.
Range reported(const Range& range, DType dtype) {
    return dtype == DType::U8 ? range : Range{range.reach().map("Neg"), range.reach()};
}

// This older operator alone maps the end of the range to 127 or 255.
Symbols quantize(const Expansion& node) {
    const bool is_unsigned = Settings(node.attributes()).word("out_type", "uint8 int8") == "uint8";
    const DType dtype = is_unsigned ? DType::U8 : DType::I8;
    const Range range = reported(range_at(node, 1), dtype);
    const Symbol step = range.step(dtype) * (top_level(dtype) / std::floor(top_level(dtype)));
    return {levels_of(node.in(0), step, dtype), range.low, range.high};
}

// For quantize_v2 and requantize.
Symbols quantize_by_calibration(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const std::optional<Range> calibrated = calibrated_range(node);
    if (is_int8(data.dtype())) {
        const Range whole = data.dtype() == DType::U8 ? range_between(node, 0, 255)
                                                      : range_between(node, -127, 127);
        const Range range = calibrated.value_or(whole);
        return {data, range.low, range.high};
    }
    require(is_float(data.dtype()), "does not take {} elements", name_of(data.dtype()));
    if (settings.flag("shifted")) {
        return shifted(node, data);
    }
    const std::string type = settings.word("out_type", "int8 uint8 auto");
    const bool is_unsigned =
        type == "uint8" || (type == "auto" && calibrated && settings.real("min_calib_range") >= 0);
    const DType dtype = is_unsigned ? DType::U8 : DType::I8;
    return quantized(data, reported(calibrated ? *calibrated : measured_range(data), dtype), dtype);
}

Symbols dequantize(const Expansion& node) {
    return {real_of(node.in(0), range_at(node, 1))};
}

// A product's operands, whichever way the node stores them.
struct Operands {
    Symbol weights;  // f32 or i8
    Symbol step;     // of i8 weights: one value, or one for each filter
    Symbol bias;     // real
};

Symbol multiply(const Product& product, const Symbol& data, const Symbol& step,
                const Operands& operands) {
    require(is_int8(data.dtype()), "takes 8-bit data, not {}", name_of(data.dtype()));
    const Symbol weights =
        make("DequantizeLinear", {operands.weights, operands.step}, {{"axis", 0}});
    if (step.is_constant()) {
        return make(product.op, {make("DequantizeLinear", {data, step}), weights, operands.bias},
                    product.attributes);
    }
    // The int8 kernels need their scales beforehand, so one that is measured is applied afterwards.
    const Symbol sums =
        make(product.op, {make("DequantizeLinear", {data, step.scalar(1)}), weights},
             product.attributes);
    return sums * step + (operands.bias ? operands.bias.along(1, sums.rank()) : Symbol());
}

// Stored as f32, with a BatchNorm to fold in.
Operands float_operands(const Expansion& node, const Product& product) {
    const Settings settings(node.attributes());
    const Shape& shape = product.weight_shape;
    const Spread spread = product_spread(node, element_count(shape) / shape[0]);
    Operands operands{parameter(node, 1, shape, spread, DType::F32)};
    if (product.has_bias) {
        operands.bias = parameter(node, 2, {shape[0]}, kNearZero, DType::F32);
    }
    if (settings.flag("with_bn")) {
        const Symbols bn = batch_statistics(node, product.has_bias ? 3 : 2, shape[0], DType::F32);
        const Symbol factor = bn[0] / (bn[3] + settings.number("eps", 1e-3)).map("Sqrt");
        operands.weights = operands.weights * factor.along(0, operands.weights.rank());
        operands.bias = bn[1] + factor * (operands.bias ? operands.bias - bn[2] : bn[2].map("Neg"));
    }
    return operands;
}

void quantize_weights(Operands& operands, bool by_filter) {
    const int rank = operands.weights.rank();
    const Symbol reach =
        operands.weights.map("Abs").reduce("ReduceMax", counting(by_filter ? 1 : 0, rank), false);
    operands.step = step_for(reach, DType::I8);
    // The largest weight falls on a tie, so it is multiplied as in MXNet rather than divided.
    const Symbol factor = reach.scalar(top_level(DType::I8)) / never_zero(reach);
    operands.weights =
        levels_of(operands.weights * factor.along(0, rank), reach.scalar(1), DType::I8);
}

// Stored as i8, each with its range among the inputs from `ranges` on.
Operands int8_operands(const Expansion& node, const Product& product, size_t ranges,
                       const Symbol& data_step) {
    constexpr Spread kLevels{0, 36};  // seeded values stay within 3.5 deviations
    const Shape& shape = product.weight_shape;
    const float deviation = product_spread(node, element_count(shape) / shape[0]).deviation;
    require(node.in(1).is_open() || node.in(1).dtype() == DType::I8, "its weights must be int8");
    Operands operands{parameter(node, 1, shape, kLevels, DType::I8),
                      range_at(node, ranges, 3.5F * deviation).step(DType::I8)};
    if (product.has_bias) {
        // Shifted quantization stores the bias at the scale of the sums.
        const bool wide = !node.in(2).is_open() && node.in(2).dtype() == DType::I32;
        const Symbol bias = parameter(node, 2, {shape[0]}, kLevels, wide ? DType::I32 : DType::I8);
        operands.bias =
            bias.cast(DType::F32) *
            (wide ? data_step * operands.step : range_at(node, ranges + 2, 0.2F).step(DType::I8));
    }
    return operands;
}

// The kernels add the bias as a whole number of steps.
void round_bias(Operands& operands, const Symbol& data_step) {
    if (operands.bias && data_step.is_constant()) {
        const Symbol unit = never_zero(data_step * operands.step);
        operands.bias = (operands.bias / unit).map("Round") * unit;
    }
}

// The type of the activation that the reader found in a subgraph, or nothing.
std::string activation_in(const Expansion& node, const std::string& place) {
    const std::string op = node.attributes().text(place + "op", "");
    return node.attributes().text(place + "act_type", op == "LeakyReLU" ? "leaky" : op);
}

Symbol activated(const Expansion& node, const Symbol& x, const std::string& place) {
    const Settings settings(node.attributes());
    const std::string type = activation_in(node, place);
    if (type == "clip") {
        return clamp(x, settings.number(place + "a_min"), settings.number(place + "a_max"));
    }
    if (type == "square" || type == "sqrt" || type == "exp" || type == "abs") {
        return make(std::string(kPrefix) + type, {x});
    }
    return type.empty() ? x : activate(x, type, settings.real(place + "slope", 0.25));
}

Symbols product_outputs(const Expansion& node, const Symbol& real) {
    const Settings settings(node.attributes());
    if (settings.flag("enable_float_output") || settings.has("enabled_float_output")) {
        return {real};
    }
    const std::optional<Range> calibrated = calibrated_range(node);
    if (!calibrated) {
        const Range range = measured_range(real);
        return {real, range.low, range.high};
    }
    if (settings.flag("shifted_output")) {
        return shifted(node, real);
    }
    const std::string last = activation_in(node, settings.flag("with_sum") ? "last_" : "first_");
    const bool may_be_negative = last.empty() || last == "tanh" || last == "leaky" ||
                                 last == "elu" || last == "mish" || last == "log_sigmoid" ||
                                 last.starts_with("gelu");
    return quantized(real, *calibrated, may_be_negative ? DType::I8 : DType::U8);
}

// The inputs are the data, the weights, a bias, BatchNorm's four and an addend, as far as the node
// has them. Then come the ranges: of the data, of weights and bias that are int8, and of the
// addend.
Symbols product(const Expansion& node) {
    const Settings settings(node.attributes());
    const bool dense = op_of(node).ends_with("fully_connected");
    const bool fused = op_of(node).starts_with("_sg_");
    std::ignore = settings.word("layout", "NCHW NCW NCDHW");
    const Symbol data = dense ? dense_rows(settings, node.in(0)) : node.in(0);
    const Product parts =
        dense ? dense_of(settings, data.shape()) : convolution_of(settings, data.shape());
    const size_t addend = (parts.has_bias ? 3 : 2) + (settings.flag("with_bn") ? 4 : 0);
    const size_t ranges = addend + (settings.flag("with_sum") ? 1 : 0);
    const bool is_quantized = settings.flag("quantized", !fused);

    Symbol result;
    if (is_quantized) {
        const Symbol step = range_at(node, ranges).step(data.dtype());
        const bool stored_as_float = fused && (!dense || node.inputs().size() == ranges + 2);
        Operands operands = stored_as_float ? float_operands(node, parts)
                                            : int8_operands(node, parts, ranges + 2, step);
        if (stored_as_float) {
            quantize_weights(operands, dense || settings.has("max_calib_range") ||
                                           settings.flag("enable_float_output"));
        }
        round_bias(operands, step);
        result = multiply(parts, data, step, operands);
    } else {
        const Operands operands = float_operands(node, parts);
        result = make(parts.op, {data, operands.weights, operands.bias}, parts.attributes);
    }
    result = activated(node, result, "first_");
    if (settings.flag("with_sum")) {
        const Symbol& other = node.in(addend);
        result =
            result + (is_float(other.dtype()) ? other : real_of(other, range_at(node, ranges + 2)));
    }
    result = activated(node, result, "last_");
    Symbols outputs = is_quantized ? product_outputs(node, result) : Symbols{result};
    if (dense) {
        outputs[0] = dense_result(settings, node.in(0).shape(), outputs[0]);
    }
    return outputs;
}

// Pooling, flattening and ReLU act on the levels, and keep the range.
Symbols keep_range(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    Symbol result;
    if (op_of(node).ends_with("flatten")) {
        result = data.map("Flatten");
    } else if (op_of(node).ends_with("act")) {
        std::ignore = settings.word("act_type", "relu");
        result = make("Max", {data, data.scalar(0)});
    } else if (settings.word("pool_type", "max avg") == "max" && !settings.flag("global_pool")) {
        result = pool(settings, data);
    } else {
        const Symbol pooled = pool(settings, data.cast(DType::F32));
        result = is_int8(data.dtype()) ? levels_of(pooled, pooled.scalar(1), data.dtype()) : pooled;
    }
    return {result, node.in(1), node.in(2)};
}

Symbols concatenate_int8(const Expansion& node) {
    const size_t count = node.inputs().size() / 3;
    require(node.inputs().size() % 3 == 0, "needs a minimum and a maximum for each input");
    Range whole = range_between(node, 0, 0);
    DType dtype = DType::U8;
    for (size_t i = 0; i < count; ++i) {
        const Range range = range_at(node, count + 2 * i);
        whole = {make("Min", {whole.low, range.low}), make("Max", {whole.high, range.high})};
        dtype = node.in(i).dtype() == DType::U8 ? dtype : DType::I8;
    }
    Symbols parts;
    for (size_t i = 0; i < count; ++i) {
        const Symbol real = real_of(node.in(i), range_at(node, count + 2 * i));
        parts.push_back(quantized(real, whole, dtype)[0]);
    }
    return {concat(parts, Settings(node.attributes()).integer("dim", 1)), whole.low, whole.high};
}

Symbols add(const Expansion& node) {
    const Symbol sum =
        real_of(node.in(0), range_at(node, 2)) + real_of(node.in(1), range_at(node, 4));
    const bool is_unsigned = node.in(0).dtype() == DType::U8 && node.in(1).dtype() == DType::U8;
    if (const std::optional<Range> calibrated = calibrated_range(node)) {
        return quantized(sum, *calibrated, is_unsigned ? DType::U8 : DType::I8);
    }
    const Symbol reach = range_at(node, 2).reach() + range_at(node, 4).reach();
    return {sum, reach.map("Neg"), reach};
}

Symbols normalize(const Expansion& node) {
    const std::optional<Range> calibrated = calibrated_range(node);
    require(calibrated.has_value(), "needs min_calib_range and max_calib_range");
    return quantized(batch_norm(node, real_of(node.in(0), range_at(node, 5))), *calibrated,
                     DType::I8);
}

constexpr std::string_view kCalibration = "out_type min_calib_range max_calib_range shifted";

constexpr std::array kInt8Rows{
    composite("mxnet._contrib_dequantize", 3, 3, "out_type", dequantize),
    composite("mxnet._contrib_quantize", 3, 3, "out_type", quantize),
    composite("mxnet._contrib_quantize_v2", 1, 1, kCalibration, quantize_by_calibration),
    composite("mxnet._contrib_quantized_act", 3, 3, "act_type", keep_range),
    composite("mxnet._contrib_quantized_batch_norm", 7, 7,
              "eps momentum fix_gamma use_global_stats output_mean_var axis min_calib_range "
              "max_calib_range",
              normalize),
    composite("mxnet._contrib_quantized_concat", 3, kAnyNumber, "dim", concatenate_int8),
    composite("mxnet._contrib_quantized_conv", 6, 9,
              "kernel stride dilate pad num_filter num_group no_bias layout __gain__", product),
    composite("mxnet._contrib_quantized_elemwise_add", 6, 6, "min_calib_range max_calib_range",
              add),
    composite("mxnet._contrib_quantized_flatten", 3, 3, "", keep_range),
    composite("mxnet._contrib_quantized_fully_connected", 6, 9,
              "num_hidden no_bias flatten __gain__", product),
    composite("mxnet._contrib_quantized_pooling", 3, 3,
              "kernel stride pad pool_type global_pool pooling_convention count_include_pad layout",
              keep_range),
    composite("mxnet._contrib_requantize", 3, 3, kCalibration, quantize_by_calibration),
    composite("mxnet._sg_mkldnn_conv", 2, 12,
              "kernel stride dilate pad num_filter num_group no_bias layout __gain__ quantized "
              "min_calib_range max_calib_range enable_float_output enabled_float_output with_bn "
              "eps momentum fix_gamma use_global_stats output_mean_var axis with_sum first_op "
              "first_act_type first_slope first_a_min first_a_max last_op last_act_type last_slope "
              "last_a_min last_a_max",
              product),
    composite("mxnet._sg_mkldnn_fully_connected", 2, 9,
              "num_hidden no_bias flatten __gain__ quantized min_calib_range max_calib_range "
              "enable_float_output enabled_float_output channel_wise_quantize shifted_output "
              "first_op first_act_type first_slope first_a_min first_a_max",
              product),
};

}  // namespace

std::span<const Operator> int8_rows() {
    return kInt8Rows;
}

}  // namespace opscope::engine::mxnet

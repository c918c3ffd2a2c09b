// The layers of a network: products, pooling, normalization, activations and outputs.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/text.h"
#include "engine/ops/mxnet/families.h"
#include "engine/ops/mxnet/weights.h"

namespace opscope::engine::mxnet {
namespace {

Shape twice(Shape pads) {
    const Shape begin = pads;
    pads.insert(pads.end(), begin.begin(), begin.end());
    return pads;
}

bool has_channels_last(const Settings& settings) {
    return settings.word("layout", "NCHW NCW NCDHW NWC NHWC NDHWC").ends_with('C');
}

Shape kernel_of(const Settings& settings, const Shape& data) {
    const size_t axes = settings.tuple("kernel").size();
    require(axes > 0, "attribute 'kernel' is missing");
    require(data.size() == axes + 2, "has a kernel of {} axes, and data of shape {}; check --shape",
            axes, shape_text(data));
    return settings.per_axis("kernel", axes, 1);
}

int64_t terms_of(const Shape& weight_shape) {
    return element_count(std::span(weight_shape).subspan(1));
}

Symbol bias_of(const Expansion& node, size_t input, bool has_bias, int64_t count) {
    require(node.has(input) == has_bias, "has {} inputs, which does not agree with no_bias",
            node.inputs().size());
    return has_bias ? parameter(node, input, {count}, kNearZero, node.in(0).dtype()) : Symbol();
}

Symbols convolution(const Expansion& node) {
    const Settings settings(node.attributes());
    const bool last = has_channels_last(settings);
    const Symbol data = last ? node.in(0).move_axis(-1, 1) : node.in(0);
    const Product product = convolution_of(settings, data.shape());
    Shape stored = product.weight_shape;
    if (last) {
        std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
    }
    const Symbol weights =
        parameter(node, 1, stored, product_spread(node, terms_of(stored)), data.dtype());
    const Symbol result = make("Conv",
                               {data, last ? weights.move_axis(-1, 1) : weights,
                                bias_of(node, 2, product.has_bias, stored[0])},
                               product.attributes);
    return {last ? result.move_axis(1, -1) : result};
}

Symbols deconvolution(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    std::ignore = settings.word("layout", "NCHW NCW NCDHW");
    Product product = convolution_of(settings, data.shape());
    const size_t axes = data.rank() - 2;
    const Shape strides = settings.per_axis("stride", axes, 1);
    Shape& shape = product.weight_shape;
    const int64_t filters = shape[0];
    const int64_t terms = terms_of(shape) / element_count(strides);
    shape[0] = data.size(1);
    shape[1] = filters / settings.positive("num_group", 1);

    Shape pads = settings.per_axis("pad", axes, 0);
    Shape extra = settings.per_axis("adj", axes, 0);
    const Shape target = settings.per_axis("target_shape", axes, 0);
    const Shape dilations = settings.per_axis("dilate", axes, 1);
    for (size_t i = 0; i < axes && std::ranges::max(target) > 0; ++i) {
        const int64_t excess = element_count(Shape{strides[i], data.shape()[i + 2]}) - strides[i] +
                               dilations[i] * (shape[i + 2] - 1) + 1 - target[i];
        require(excess >= 0, "target_shape {} is too large", shape_text(target));
        extra[i] = excess % 2;
        pads[i] = (excess + 1) / 2;
    }
    product.attributes["pads"] = twice(pads);
    product.attributes["output_padding"] = extra;
    return {make("ConvTranspose",
                 {data, parameter(node, 1, shape, product_spread(node, terms), data.dtype()),
                  bias_of(node, 2, !settings.flag("no_bias", true), filters)},
                 product.attributes)};
}

Symbols fully_connected(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const Symbol rows = dense_rows(settings, data);
    const Product product = dense_of(settings, rows.shape());
    const Shape& shape = product.weight_shape;
    const Symbol result =
        make("Gemm",
             {rows, parameter(node, 1, shape, product_spread(node, shape[1]), data.dtype()),
              bias_of(node, 2, product.has_bias, shape[0])},
             product.attributes);
    return {dense_result(settings, data.shape(), result)};
}

Symbols embedding(const Expansion& node) {
    const Settings settings(node.attributes());
    const Shape shape{settings.positive("input_dim"), settings.positive("output_dim")};
    const Symbol table = parameter(node, 1, shape, {0, 1}, settings.dtype("dtype", DType::F32));
    return {table.gather(0, clipped_indices(node.in(0), shape[0]))};
}

Symbols pooling(const Expansion& node) {
    const Settings settings(node.attributes());
    return {has_channels_last(settings)
                ? pool(settings, node.in(0).move_axis(-1, 1)).move_axis(1, -1)
                : pool(settings, node.in(0))};
}

Symbols batch_normalization(const Expansion& node) {
    const Symbol result = batch_norm(node, node.in(0));
    return {op_of(node) == "BatchNorm" ? result : result.map("Relu")};
}

// Its inputs are the gradient, the batch's mean and variance, which stored statistics leave unused,
// and then those of BatchNorm.
Symbols batch_normalization_backward(const Expansion& node) {
    const Settings settings(node.attributes());
    require(settings.flag("use_global_stats", true), "runs only with use_global_stats=True");
    const Symbol& data = node.in(3);
    const int axis = data.axis(settings.integer("axis", 1));
    Symbols inputs = batch_statistics(node, 4, data.size(axis), DType::F32);
    inputs.insert(inputs.begin(), data);
    inputs.push_back(node.in(0));
    return make_all("FrozenBatchNormGrad", inputs,
                    {{"axis", axis},
                     {"epsilon", settings.real("eps", 1e-3)},
                     {"fixed_gamma", settings.flag("fix_gamma", true) ? 1 : 0}},
                    3);
}

// Gamma and beta, after the data.
Symbols with_affine(const Expansion& node, const Symbol& data, int64_t count) {
    return {data, parameter(node, 1, {count}, kNearOne, data.dtype()),
            parameter(node, 2, {count}, kNearZero, data.dtype())};
}

Symbols layer_norm(const Expansion& node) {
    const Settings settings(node.attributes());
    const int64_t axis = settings.integer("axis", -1);
    const Symbol data = node.in(0).move_axis(axis, -1);
    return {make("LayerNormalization", with_affine(node, data, data.size(-1)),
                 {{"epsilon", settings.real("eps", 1e-5)}})
                .move_axis(-1, axis)};
}

Symbols instance_norm(const Expansion& node) {
    const Symbol& data = node.in(0);
    return {make("InstanceNormalization", with_affine(node, data, data.size(1)),
                 {{"epsilon", Settings(node.attributes()).real("eps", 1e-3)}})};
}

// Gamma and beta have a value for each group up to 1.9, and for each channel in 2.0.
Symbols group_norm(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const int64_t groups = settings.positive("num_groups", 1);
    require(data.size(1) % groups == 0, "{} channels do not divide into {} groups", data.size(1),
            groups);
    const AttributeMap epsilon{{"epsilon", settings.real("eps", 1e-5)}};
    if (node.in(1).is_open() || node.in(1).count() == groups) {
        const Symbol grouped = data.reshape({data.size(0), groups, -1});
        return {make("InstanceNormalization", with_affine(node, grouped, groups), epsilon)
                    .reshape(data.shape())};
    }
    AttributeMap attributes = epsilon;
    attributes["num_groups"] = groups;
    return {make("GroupNormalization", with_affine(node, data, data.size(1)), attributes)};
}

Symbols l2_normalization(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const std::string mode = settings.word("mode", "instance channel spatial");
    const Shape axes =
        mode == "channel" ? Shape{1} : counting(data.axis(mode == "spatial" ? 2 : 1), data.rank());
    return {data /
            (data.reduce("ReduceSumSquare", axes) + settings.number("eps", 1e-10)).map("Sqrt")};
}

Symbols local_response(const Expansion& node) {
    const Settings settings(node.attributes());
    require(settings.positive("nsize") % 2 == 1, "nsize must be odd");
    return {node.in(0).map("LRN", {{"size", settings.positive("nsize")},
                                   {"alpha", settings.real("alpha", 1e-4)},
                                   {"beta", settings.real("beta", 0.75)},
                                   {"bias", settings.real("knorm", 2)}})};
}

Symbols activation(const Expansion& node) {
    return {activate(node.in(0), Settings(node.attributes()).text("act_type"), 0)};
}

Symbols leaky_relu(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const std::string type =
        settings.word("act_type", "leaky elu prelu rrelu selu gelu gelu_erf gelu_tanh");
    if (type == "rrelu") {
        return {activate(
            data, "leaky",
            (settings.real("lower_bound", 0.125) + settings.real("upper_bound", 0.334)) / 2)};
    }
    if (type != "prelu") {
        return {activate(data, type, settings.real("slope", 0.25))};
    }
    const int axis = data.rank() > 1 ? 1 : 0;
    if (node.in(1).is_open()) {
        parameter(node, 1, {data.size(axis)}, {0.25F, 0.02F}, data.dtype());
    }
    const Symbol slopes = node.in(1).cast(data.dtype());
    return {make("PRelu", {data, slopes.rank() == 1 ? slopes.along(axis, data.rank()) : slopes})};
}

// Positions outside of the mask give 0.
Symbol masked_softmax(const Symbol& data, const Symbol& mask, int64_t axis) {
    const double lowest =
        data.dtype() == DType::F16 ? -65504 : std::numeric_limits<float>::lowest();
    return where(mask, where(mask, data, data.scalar(lowest)).map("Softmax", {{"axis", axis}}),
                 data.scalar(0));
}

Symbols softmax(const Expansion& node) {
    const Settings settings(node.attributes());
    const std::string_view op = op_of(node);
    const int64_t axis = node.in(0).axis(settings.integer("axis", -1));
    const Symbol data = node.in(0).cast(settings.dtype("dtype", node.in(0).dtype())) /
                        (settings.number("temperature", 1) * (op == "softmin" ? -1 : 1));
    if (op == "masked_softmax") {
        return {masked_softmax(data, node.in(1).cast(DType::Bool), axis)};
    }
    if (op == "softmax" && settings.flag("use_length")) {
        const Symbol positions = data.list(counting(0, data.size(axis))).along(axis, data.rank());
        const Symbol lengths = node.in(1).cast(DType::I64).unsqueeze(axis);
        return {masked_softmax(data, make("Less", {positions, lengths}), axis)};
    }
    return {data.map(op == "log_softmax" ? "LogSoftmax" : "Softmax", {{"axis", axis}})};
}

Symbols softmax_output(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    if (settings.flag("multi_output") || settings.word("mode", "instance channel") == "channel") {
        return {data.map("Softmax", {{"axis", 1}})};
    }
    const bool last_axis = settings.flag("preserve_shape") || op_of(node) == "SoftmaxActivation";
    const Symbol rows = last_axis ? data : data.reshape({data.size(0), -1});
    return {rows.map("Softmax", {{"axis", -1}}).reshape(data.shape())};
}

Symbols unchanged(const Expansion& node) {
    return {node.in(0).map("Identity")};
}

Symbols dropout(const Expansion& node) {
    if (Settings(node.attributes()).word("mode", "training always") == "always") {
        node.warn("Dropout with mode=always is run as in inference, and drops nothing");
    }
    return unchanged(node);
}

Symbols logistic_output(const Expansion& node) {
    return {node.in(0).map("Sigmoid")};
}

Symbol pool_globally(const Symbol& data, const std::string& type, const Settings& settings) {
    if (type == "lp") {
        return data.map("GlobalLpPool", {{"p", settings.positive("p_value")}});
    }
    return type == "sum" ? data.reduce("ReduceSum", counting(2, data.rank()))
                         : data.map(type == "max" ? "GlobalMaxPool" : "GlobalAveragePool");
}

constexpr std::string_view kBatchNorm =
    "eps momentum fix_gamma use_global_stats output_mean_var axis ndev key min_calib_range "
    "max_calib_range";

constexpr std::array kLayerRows{
    composite("mxnet.Activation", 1, 1, "act_type", activation),
    composite("mxnet.BatchNorm", 5, 5, kBatchNorm, batch_normalization),
    composite("mxnet.Convolution", 2, 3,
              "kernel stride dilate pad num_filter num_group no_bias layout __gain__", convolution),
    composite("mxnet.Deconvolution", 2, 3,
              "kernel stride dilate pad adj target_shape num_filter num_group no_bias layout "
              "__gain__",
              deconvolution),
    composite("mxnet.Dropout", 1, 1, "p mode axes", dropout),
    composite("mxnet.Embedding", 2, 2, "input_dim output_dim dtype", embedding),
    composite("mxnet.FullyConnected", 2, 3, "num_hidden no_bias flatten __gain__", fully_connected),
    composite("mxnet.GroupNorm", 3, 3, "num_groups eps output_mean_var", group_norm),
    composite("mxnet.InstanceNorm", 3, 3, "eps", instance_norm),
    composite("mxnet.L2Normalization", 1, 1, "eps mode", l2_normalization),
    composite("mxnet.LRN", 1, 1, "alpha beta knorm nsize", local_response),
    composite("mxnet.LayerNorm", 3, 3, "axis eps output_mean_var", layer_norm),
    composite("mxnet.LeakyReLU", 1, 2, "act_type slope lower_bound upper_bound", leaky_relu),
    composite("mxnet.LinearRegressionOutput", 1, 1, "grad_scale", unchanged),
    composite("mxnet.LogisticRegressionOutput", 1, 1, "grad_scale", logistic_output),
    composite("mxnet.MAERegressionOutput", 1, 1, "grad_scale", unchanged),
    composite("mxnet.MakeLoss", 1, 1, "grad_scale valid_thresh normalization", unchanged),
    composite("mxnet.Pooling", 1, 1,
              "kernel stride pad pool_type global_pool pooling_convention p_value "
              "count_include_pad layout",
              pooling),
    composite("mxnet.SVMOutput", 1, 1, "margin regularization_coefficient use_linear", unchanged),
    composite("mxnet.SoftmaxActivation", 1, 1, "mode", softmax_output),
    composite("mxnet.SoftmaxOutput", 1, 1,
              "grad_scale ignore_label multi_output use_ignore preserve_shape normalization "
              "out_grad smooth_alpha",
              softmax_output),
    composite("mxnet._backward_BatchNorm", 8, 8, kBatchNorm, batch_normalization_backward),
    composite("mxnet._contrib_BatchNormWithReLU", 5, 5, kBatchNorm, batch_normalization),
    composite("mxnet._copy", 1, 1, "", unchanged),
    composite("mxnet.log_softmax", 1, 1, "axis temperature dtype use_length", softmax),
    composite("mxnet.masked_softmax", 2, 2, "axis temperature normalize", softmax),
    composite("mxnet.softmax", 1, 2, "axis temperature dtype use_length", softmax),
    composite("mxnet.softmin", 1, 1, "axis temperature dtype use_length", softmax),
};

}  // namespace

Symbol activate(const Symbol& x, const std::string& type, float slope) {
    static const std::map<std::string, std::string_view> plain{
        {"relu", "Relu"},         {"sigmoid", "Sigmoid"},   {"tanh", "Tanh"},
        {"softrelu", "Softplus"}, {"softsign", "Softsign"}, {"mish", "Mish"},
        {"selu", "Selu"},         {"gelu", "Gelu"},         {"gelu_erf", "Gelu"}};
    if (type == "leaky" || type == "elu") {
        return x.map(type == "elu" ? "Elu" : "LeakyRelu", {{"alpha", slope}});
    }
    if (type == "gelu_tanh") {
        return x.map("Gelu", {{"approximate", std::string("tanh")}});
    }
    if (type == "log_sigmoid") {
        return x.map("Neg").map("Softplus").map("Neg");
    }
    require(plain.contains(type), "act_type='{:.80}' is not supported", type);
    return x.map(plain.at(type));
}

Product convolution_of(const Settings& settings, const Shape& data) {
    const Shape kernel = kernel_of(settings, data);
    const int64_t groups = settings.positive("num_group", 1);
    const int64_t filters = settings.positive("num_filter");
    require(data[1] % groups == 0 && filters % groups == 0,
            "{} channels and {} filters do not both divide into {} groups", data[1], filters,
            groups);
    Shape shape{filters, data[1] / groups};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    return {shape,
            !settings.flag("no_bias"),
            "Conv",
            {{"kernel_shape", kernel},
             {"strides", settings.per_axis("stride", kernel.size(), 1)},
             {"dilations", settings.per_axis("dilate", kernel.size(), 1)},
             {"pads", twice(settings.per_axis("pad", kernel.size(), 0))},
             {"group", groups}}};
}

Product dense_of(const Settings& settings, const Shape& data) {
    return {{settings.positive("num_hidden"), data[1]},
            !settings.flag("no_bias"),
            "Gemm",
            {{"transB", 1}}};
}

Symbol dense_rows(const Settings& settings, const Symbol& data) {
    const int rank = data.rank();
    require(rank > 0, "takes no scalar");
    const int cut = settings.flag("flatten", true) ? 1 : rank - 1;
    return data.reshape({data.type().count(0, cut), data.type().count(cut, rank)});
}

Symbol dense_result(const Settings& settings, const Shape& data, const Symbol& rows) {
    Shape shape = data;
    shape.back() = rows.size(1);
    return settings.flag("flatten", true) ? rows : rows.reshape(shape);
}

Symbols batch_statistics(const Expansion& node, size_t first, int64_t channels, DType dtype) {
    const bool fixed = Settings(node.attributes()).flag("fix_gamma", true);
    const Symbol gamma = parameter(node, first, {channels}, kNearOne, dtype);
    return {fixed ? gamma.scalar(1).expand({channels}) : gamma,
            parameter(node, first + 1, {channels}, kNearZero, dtype),
            parameter(node, first + 2, {channels}, kNearZero, dtype),
            parameter(node, first + 3, {channels}, kNearOne, dtype)};
}

Symbol batch_norm(const Expansion& node, const Symbol& data) {
    const Settings settings(node.attributes());
    const int axis = data.axis(settings.integer("axis", 1));
    const int64_t channels = data.size(axis);
    Symbols inputs =
        batch_statistics(node, 1, channels, data.dtype() == DType::F64 ? DType::F64 : DType::F32);
    AttributeMap attributes{{"epsilon", settings.real("eps", 1e-3)}};
    if (axis != 1 && (data.dtype() == DType::F32 || data.dtype() == DType::F16)) {
        inputs.insert(inputs.begin(), data);
        attributes["axis"] = axis;
        return make("FrozenBatchNorm", inputs, attributes);
    }
    inputs.insert(inputs.begin(), axis == 1
                                      ? data
                                      : data.reshape({data.type().count(0, axis), channels,
                                                      data.type().count(axis + 1, data.rank())}));
    return make("BatchNormalization", inputs, attributes).reshape(data.shape());
}

Symbol pool(const Settings& settings, const Symbol& data) {
    const std::string type = settings.word("pool_type", "max avg sum lp");
    if (settings.flag("global_pool")) {
        return pool_globally(data, type, settings);
    }
    const Shape kernel = kernel_of(settings, data.shape());
    const std::string convention = settings.word("pooling_convention", "valid full same");
    AttributeMap window{{"kernel_shape", kernel},
                        {"strides", settings.per_axis("stride", kernel.size(), 1)},
                        {"ceil_mode", convention == "full" ? 2 : 0}};
    Shape pads = twice(settings.per_axis("pad", kernel.size(), 0));
    if (convention == "same") {
        require(type == "max" && pads == Shape{0, 0},
                "pooling_convention='same' is only for max pooling on one axis, without pad");
        const int64_t stride = settings.per_axis("stride", 1, 1)[0];
        pads[1] = std::max<int64_t>(kernel[0] - 1 - (data.size(2) - 1) % stride, 0);
    }
    window["pads"] = pads;
    if (type == "avg") {
        window["count_include_pad"] = settings.flag("count_include_pad", true) ? 1 : 0;
        return data.map("AveragePool", window);
    }
    if (type == "lp") {
        window["p"] = settings.positive("p_value");
        return data.map("LpPool", window);
    }
    return data.map(type == "max" ? "MaxPool" : "SumPool", window);
}

std::span<const Operator> layer_rows() {
    return kLayerRows;
}

}  // namespace opscope::engine::mxnet

#include "engine/zoo/layers.h"

#include <cmath>

#include "common/text.h"

namespace opscope::engine {
namespace {

ValueIds weights_of(Builder& net, const std::string& name, const Shape& shape, float gain,
                    bool bias) {
    const auto fan_in = static_cast<float>(element_count(std::span(shape).subspan(1)));
    ValueIds weights{net.weight(name + ".weight", shape, 0, gain * std::sqrt(2 / fan_in))};
    if (bias) {
        weights.push_back(net.weight(name + ".bias", {shape[0]}, 0, gain / 10));
    }
    return weights;
}

}  // namespace

Features images(Builder& net, int64_t size, int64_t channels) {
    return {net.input("images", DType::F32, {{{}, "batch"}, {channels}, {size}, {size}}), channels};
}

Features images_of_any_size(Builder& net) {
    return {net.input("images", DType::F32,
                      {{{}, "batch"}, {3}, {{}, "height", 224}, {{}, "width", 224}}),
            3};
}

Features activated(Builder& net, const std::string& op, const std::string& name, Features x,
                   AttributeMap attributes) {
    return {net.add(op, name + "." + to_lower(op), {x.value}, {std::move(attributes)}), x.width};
}

Features dropout(Builder& net, const std::string& name, Features x, float ratio) {
    return {net.add("Dropout", name + ".dropout", {x.value, net.number(ratio)}), x.width};
}

Features residual(Builder& net, const std::string& name, Features x, Features y) {
    return {net.add("Add", name + ".add", {x.value, y.value}), x.width};
}

Features joined(Builder& net, const std::string& name, const std::vector<Features>& parts) {
    ValueIds values;
    int64_t width = 0;
    for (const Features& part : parts) {
        values.push_back(part.value);
        width += part.width;
    }
    return {net.add("Concat", name + ".concat", values, {{{"axis", int64_t{1}}}}), width};
}

Features max_pool(Builder& net, const std::string& name, Features x, Pool pool) {
    AttributeMap attributes{{"kernel_shape", Shape(2, pool.size)},
                            {"strides", Shape(2, pool.stride)},
                            {"pads", Shape(4, pool.pad)}};
    if (pool.ceil) {
        attributes["ceil_mode"] = int64_t{1};
    }
    return {net.add("MaxPool", name, {x.value}, {attributes}), x.width};
}

Features upsampled(Builder& net, const std::string& name, Features x) {
    constexpr std::array kScales{1.0F, 1.0F, 2.0F, 2.0F};
    return {
        net.add("Resize", name + ".upsample",
                {x.value, kAbsent, net.constant(Tensor::floats({4}, kScales))},
                {{{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}}),
        x.width};
}

Features batch_norm(Builder& net, const std::string& name, Features x, float gain,
                    std::optional<float> epsilon) {
    return {net.add("BatchNormalization", name,
                    {x.value, net.weight(name + ".weight", {x.width}, gain, gain / 10),
                     net.weight(name + ".bias", {x.width}, 0, 0.1F),
                     net.statistic(name + ".running_mean", {x.width}, 0, 0.1F),
                     net.statistic(name + ".running_var", {x.width}, 1, 0.1F)},
                    epsilon ? Attributes{{{"epsilon", *epsilon}}} : Attributes{}),
            x.width};
}

Features Layer::operator()(Builder& net, const std::string& name, Features x) const {
    ValueIds inputs{x.value};
    inputs.insert(inputs.end(), weights.begin(), weights.end());
    return {net.add(op, name, inputs, attributes), out};
}

Layer conv_layer(Builder& net, const std::string& name, int64_t in, const Filter& filter,
                 bool bias) {
    const int64_t columns = filter.columns.value_or(filter.size);
    const int64_t top = filter.pad.value_or(filter.size / 2 * filter.dilation);
    const int64_t left = filter.pad.value_or(columns / 2 * filter.dilation);
    AttributeMap attributes{{"strides", Shape(2, filter.stride)},
                            {"pads", Shape{top, left, top, left}}};
    if (filter.groups != 1) {
        attributes["group"] = filter.groups;
    }
    if (filter.dilation != 1) {
        attributes["dilations"] = Shape(2, filter.dilation);
    }
    const Shape shape{filter.out, in / filter.groups, filter.size, columns};
    return {"Conv", weights_of(net, name, shape, filter.gain, bias), {attributes}, filter.out};
}

Layer dense_layer(Builder& net, const std::string& name, int64_t in, int64_t out, float gain,
                  bool bias) {
    return {"Gemm", weights_of(net, name, {out, in}, gain, bias), {{{"transB", int64_t{1}}}}, out};
}

Features conv(Builder& net, const std::string& name, Features x, const Filter& filter, bool bias) {
    return conv_layer(net, name, x.width, filter, bias)(net, name, x);
}

Features conv_relu(Builder& net, const std::string& name, Features x, const Filter& filter) {
    return relu(net, name, conv(net, name, x, filter));
}

Features conv_norm(Builder& net, const std::string& name, Features x, const Filter& filter) {
    Filter plain = filter;
    plain.gain = 1;
    return batch_norm(net, name + ".bn", conv(net, name, x, plain, /*bias=*/false), filter.gain,
                      filter.epsilon);
}

Features conv_norm_relu(Builder& net, const std::string& name, Features x, const Filter& filter) {
    return relu(net, name, conv_norm(net, name, x, filter));
}

Features dense(Builder& net, const std::string& name, Features x, int64_t out, float gain) {
    return dense_layer(net, name, x.width, out, gain)(net, name, x);
}

Features dense_relu(Builder& net, const std::string& name, Features x, int64_t out) {
    return relu(net, name, dense(net, name, x, out));
}

Features flatten(Builder& net, const std::string& name, Features x, int64_t pixels) {
    return {net.add("Flatten", name, {x.value}), x.width * pixels};
}

Graph classify(Builder& net, Features x, int64_t classes, float dropped) {
    x = flatten(net, "flatten", {net.add("GlobalAveragePool", "avgpool", {x.value}), x.width}, 1);
    if (dropped > 0) {
        x = dropout(net, "fc", x, dropped);
    }
    return net.finish({net.add("Gemm", "logits",
                               {x.value, net.weight("fc.weight", {classes, x.width}, 0, 0.02F),
                                net.weight("fc.bias", {classes}, 0, 0.1F)},
                               {{{"transB", int64_t{1}}}})});
}

}  // namespace opscope::engine

// One node for each gradient rule, and for each form that a rule tells apart.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/runtime/training.h"

namespace opscope::engine {

/// An input that varies within a range, a constant, or with neither, one that is left out.
struct Argument {
    std::optional<Shape> shape;
    float low = -2;
    float high = 2;
    Tensor constant;
};

struct GradientCase {
    std::string op;
    std::vector<Argument> arguments;
    AttributeMap attributes;
    int outputs = 1;
    int opset = kNewestOpset;
    bool frozen_statistics = false;
};

namespace cases {

inline Argument any(Shape shape, float low = -2, float high = 2) {
    return {std::move(shape), low, high};
}

inline Argument small(Shape shape) {
    return any(std::move(shape), -0.5F, 0.5F);
}

inline Argument positive(Shape shape) {
    return any(std::move(shape), 0.5F, 2.5F);
}

inline Argument fixed(Tensor tensor) {
    return {.constant = std::move(tensor)};
}

inline Argument list(const Shape& values) {
    return fixed(Tensor::list(values));
}

inline Argument indices(Shape shape, const Shape& values) {
    return fixed(Tensor::integers(std::move(shape), values));
}

inline Argument reals(const std::vector<float>& values) {
    return fixed(Tensor::floats({std::ssize(values)}, values));
}

inline Attribute text(const char* words) {
    return std::string(words);
}

using Cases = std::vector<GradientCase>;

inline void add(Cases& all, std::string op, std::vector<Argument> arguments,
                AttributeMap attributes = {}, int outputs = 1, int opset = kNewestOpset) {
    all.push_back({std::move(op), std::move(arguments), std::move(attributes), outputs, opset});
}

inline void add_arithmetic(Cases& all) {
    const Shape image{2, 3, 2, 4};
    for (const char* op :
         {"Abs",         "Asinh",     "Atan",     "Ceil",      "Celu",  "Cos",
          "Cosh",        "Elu",       "Erf",      "Exp",       "Floor", "Gelu",
          "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Mish",  "Neg",
          "Relu",        "Round",     "Selu",     "Sigmoid",   "Sign",  "Sin",
          "Sinh",        "Softplus",  "Softsign", "Swish",     "Tanh",  "ThresholdedRelu"}) {
        add(all, op, {any(image, -4, 4)});
    }
    for (const char* op : {"Acos", "Asin", "Atanh", "Expm1", "Log1p", "Tan"}) {
        add(all, op, {any(image, -0.75F, 0.75F)});
    }
    for (const char* op : {"Acosh", "Log", "Reciprocal", "Sqrt"}) {
        add(all, op, {any(image, 1.25F, 4)});
    }
    for (const char* op : {"Elu", "LeakyRelu", "Swish", "HardSigmoid"}) {
        add(all, op, {any(image)}, {{"alpha", -0.5F}});
    }
    add(all, "Gelu", {any({3, 700}, -4, 4)}, {{"approximate", text("tanh")}});
    for (const char* op : {"Add", "Sub", "Mul", "Max", "Min", "PRelu"}) {
        add(all, op, {any(image), any({3, 1, 4})});
    }
    add(all, "Mul", {any({2, 1, 4}), any({3, 1})});
    add(all, "Sub", {any({}), any({5})});
    add(all, "Div", {any(image), positive({3, 1, 1})});
    add(all, "Pow", {positive(image), any({4})});
    add(all, "Pow", {any(image), fixed(Tensor::scalar(4))});
    add(all, "Mod", {any({6}, 4.5F, 5.5F), any({6}, 2, 2.125F)}, {{"fmod", 1}});
    add(all, "Clip", {any(image), fixed(Tensor::scalar(-1)), fixed(Tensor::scalar(0.5F))});
    add(all, "Clip", {any(image), any({}, -1, -0.5F), any({}, 0.5F, 1)});
    add(all, "Cast", {any(image)}, {{"to", code_of(DType::F64)}});
    add(all, "Where",
        {fixed(Tensor::from_bytes({DType::Bool, {3}}, std::array<char, 3>{1, 0, 1})), any({2, 3}),
         any({2, 1})});
}

inline void add_movement(Cases& all) {
    const Argument x = any({2, 3, 4, 5});
    add(all, "Flatten", {x});
    add(all, "Reshape", {x, list({4, -1})});
    add(all, "Squeeze", {any({3, 1, 2})});
    add(all, "Unsqueeze", {x, list({1})});
    add(all, "Transpose", {x}, {{"perm", Shape{1, 3, 0, 2}}});
    add(all, "Transpose", {x});
    add(all, "Expand", {any({3, 1}), list({2, 3, 4})});
    add(all, "Tile", {x, list({1, 2, 1, 3})});
    add(all, "Slice", {x, list({1, -4}), list({3, 4}), list({1, -1})});
    add(all, "Slice", {x, list({-1, 1, 0}), list({-9, 9, 2}), list({2, 3, 1}), list({-2, 3, 1})});
    add(all, "Concat", {x, any({2, 2, 4, 5}), any({2, 1, 4, 5})}, {{"axis", 1}});
    add(all, "Split", {x, list({1, 3, 1})}, {{"axis", -1}}, 3);
    add(all, "Pad", {x, list({0, 0, 1, -1, 0, 1, 2, 1}), any({})});
    add(all, "Pad", {x, list({0, 0, 2, 1, 0, 0, 1, 3})}, {{"mode", text("reflect")}});
    add(all, "DepthToSpace", {any({1, 8, 2, 3})}, {{"blocksize", 2}});
    add(all, "Gather", {any({5, 3}), indices({2, 3}, {0, 4, -1, 2, 0, 0})});
    add(all, "Gather", {x, indices({}, {2})}, {{"axis", 2}});
    add(all, "Gather", {any({3, 6, 4000}), list({5, 1, 5, 2, 3, 0})}, {{"axis", 1}});
    add(all, "GatherElements", {any({3, 4}), indices({2, 3}, {0, 3, 3, -1, 1, 2})}, {{"axis", 1}});
    add(all, "GatherND", {x, indices({3, 2}, {0, 1, 1, 2, 0, 1})});
    add(all, "GatherND", {x, indices({2, 2, 1}, {0, 2, 1, 1})}, {{"batch_dims", 1}});
    const Argument places = indices({2, 2}, {0, 3, 2, 1});
    add(all, "Scatter", {any({2, 4}), places, any({2, 2})}, {{"axis", 1}});
    add(all, "ScatterElements", {any({4, 2}), places, any({2, 2})});
    add(all, "ScatterElements", {any({2, 4}), indices({2, 2}, {1, 1, 2, 0}), any({2, 2})},
        {{"axis", 1}, {"reduction", text("add")}});
    add(all, "ScatterND", {any({4, 4, 2}), places, any({2, 2})});
    add(all, "TopK", {x, list({2})});
    for (const char* mode : {"nearest", "linear", "cubic"}) {
        add(all, "Resize", {x, {}, reals({1, 1, 2, 0.6F})}, {{"mode", text(mode)}});
    }
    add(all, "Col2Im", {any({2, 8, 12}), list({4, 5}), list({2, 2})},
        {{"pads", Shape{1, 0, 1, 0}}, {"strides", Shape{2, 1}}});
    for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd",
                           "ReduceL2", "ReduceLogSumExp"}) {
        add(all, op, {any({2, 3, 2, 2}), list({2, -1})}, {{"keepdims", 0}});
        add(all, op, {any({2, 3, 2, 2}), list({1})});
        add(all, op, {any({2, 3})});
    }
    add(all, "GlobalAveragePool", {x});
    add(all, "GlobalAveragePool", {any({2, 3, 5})});
    add(all, "GlobalMaxPool", {x});
    add(all, "CumSum", {x, list({2})}, {{"exclusive", 1}});
    add(all, "CumSum", {x, list({1})}, {{"reverse", 1}});
}

inline void add_products(Cases& all) {
    for (const auto& [a, b] : std::vector<std::pair<Shape, Shape>>{{{3, 4}, {4, 5}},
                                                                   {{2, 3, 4}, {4, 5}},
                                                                   {{2, 1, 3, 4}, {3, 4, 2}},
                                                                   {{3, 4}, {2, 4, 5}},
                                                                   {{4}, {2, 4, 5}},
                                                                   {{2, 3, 4}, {4}},
                                                                   {{4}, {4}}}) {
        add(all, "MatMul", {any(a), any(b)});
    }
    add(all, "Gemm", {any({3, 4}), any({5, 4}), any({5})}, {{"transB", 1}});
    for (const int a : {0, 1}) {
        for (const int b : {0, 1}) {
            add(all, "Gemm",
                {any(a == 1 ? Shape{4, 3} : Shape{3, 4}), any(b == 1 ? Shape{5, 4} : Shape{4, 5}),
                 any({3, 1})},
                {{"transA", a}, {"transB", b}, {"alpha", 0.5F}, {"beta", -2.0F}});
        }
    }
    add(all, "Einsum", {any({2, 3, 4}), any({5, 4, 2})}, {{"equation", text("bik,jkb->ij")}});
    add(all, "Attention", {any({1, 2, 3, 4}), any({1, 1, 5, 4}), any({1, 1, 5, 2})},
        {{"is_causal", 1}});
    add(all, "Dropout", {any({2, 3, 4, 5}), fixed(Tensor::scalar(0.4F))});
    add(all, "mxnet.Dropout", {any({4, 3, 5})}, {{"p", text("0.3")}, {"axes", text("(1,)")}});
}

inline void add_normalizations(Cases& all) {
    for (const Shape& shape : {Shape{3, 16, 2, 3}, {5, 3}, {2, 70, 9}, {2, 3, 2, 2, 3}}) {
        const Shape channels{shape[1]};
        const std::vector arguments{any(shape), any(channels), any(channels), any(channels),
                                    positive(channels)};
        add(all, "BatchNormalization", arguments);
        add(all, "BatchNormalization", arguments, {{"epsilon", 0.1F}});
        all.back().frozen_statistics = true;
    }
    for (const bool frozen : {false, true}) {
        add(all, "FrozenBatchNorm",
            {any({2, 3, 4, 2}), any({4}), any({4}), any({4}), positive({4})}, {{"axis", 2}});
        all.back().frozen_statistics = frozen;
    }
    add(all, "LayerNormalization", {any({2, 3, 80}), any({80}), any({80})});
    add(all, "LayerNormalization", {any({2, 3, 2, 4}), any({2, 4})},
        {{"axis", 2}, {"epsilon", 0.1F}}, 3);
    add(all, "InstanceNormalization", {any({2, 3, 2, 4}), any({3}), any({3})});
    add(all, "GroupNormalization", {any({2, 4, 3, 2}), any({4}), any({4})}, {{"num_groups", 2}});
    add(all, "RMSNormalization", {any({3, 6}), any({6})});
    for (const char* op : {"Softmax", "LogSoftmax"}) {
        add(all, op, {any({3, 21})});
        add(all, op, {any({2, 4, 3, 2})}, {{"axis", 1}});
        add(all, op, {any({2, 3, 4})}, {}, 1, 11);
    }
    for (const int size : {3, 4, 9}) {
        add(all, "LRN", {any({2, 6, 2, 3})}, {{"size", size}, {"alpha", 0.8F}, {"bias", 1.5F}});
    }
    add(all, "SoftmaxCrossEntropyLoss", {any({4, 3}), list({0, 2, -100, 1}), reals({1, 2, 0.5F})},
        {{"ignore_index", -100}});
}

inline void add_recurrent(Cases& all) {
    const auto layer = [&](const char* op, int64_t gates, int64_t passes, bool ragged,
                           AttributeMap attributes) {
        constexpr int64_t kWidth = 5;
        const std::array<int32_t, 3> lengths{4, 0, 2};
        const Argument state = small({passes, 3, kWidth});
        std::vector arguments{any({4, 3, 2}),
                              small({passes, gates * kWidth, 2}),
                              small({passes, gates * kWidth, kWidth}),
                              small({passes, 2 * gates * kWidth}),
                              Argument{},
                              state};
        if (ragged) {
            arguments[4] = fixed(Tensor::from_bytes(
                {DType::I32, {3}},
                {reinterpret_cast<const char*>(lengths.data()), sizeof lengths}));
        }
        if (gates == 4) {
            arguments.insert(arguments.end(),
                             {state, ragged ? small({passes, 3 * kWidth}) : Argument{}});
        }
        attributes.emplace("direction", text(passes == 2 ? "bidirectional" : "forward"));
        add(all, op, arguments, attributes, gates == 4 ? 3 : 2);
    };
    using Names = std::vector<std::string>;
    for (const bool ragged : {false, true}) {
        const int64_t passes = ragged ? 2 : 1;
        layer("LSTM", 4, passes, ragged, {});
        layer("LSTM", 4, passes, ragged, {{"input_forget", 1}});
        layer("GRU", 3, passes, ragged, {});
        layer("GRU", 3, passes, ragged, {{"linear_before_reset", 1}});
        layer("RNN", 1, passes, ragged, {});
    }
    layer("LSTM", 4, 1, true, {{"clip", 0.6F}, {"direction", text("reverse")}});
    layer("GRU", 3, 1, false, {{"clip", 0.6F}});
    layer("LSTM", 4, 1, false, {{"activations", Names{"Softsign", "Softplus", "ScaledTanh"}}});
    layer("GRU", 3, 1, false, {{"activations", Names{"HardSigmoid", "Affine"}}});
}

/// Convolutions and pooling with seeded geometry.
inline void add_windows(Cases& all, int count, uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto draw = [&](int64_t low, int64_t high) {
        return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
    };
    for (int turn = 0; turn < count; ++turn) {
        const auto rank = static_cast<size_t>(std::array{2, 1, 2, 3}[turn % 4]);
        const auto each = [&](size_t size, int64_t low, int64_t high) {
            Shape values(size);
            std::ranges::generate(values, [&] { return draw(low, high); });
            return values;
        };
        const auto before = [](Shape rest, int64_t first, int64_t second) {
            rest.insert(rest.begin(), {first, second});
            return rest;
        };
        const Shape pixels = each(rank, 5, rank == 3 ? 5 : 7);
        const Shape kernel = each(rank, 2, 3);
        AttributeMap window{{"strides", each(rank, 1, 3)},
                            {"dilations", each(rank, 1, turn % 3 == 0 ? 2 : 1)},
                            {"pads", each(2 * rank, 0, 1)}};
        AttributeMap pool = window;
        pool.insert({{"kernel_shape", kernel}, {"ceil_mode", draw(0, 1)}});
        const Argument x = any(before(pixels, 2, 3));
        add(all, "MaxPool", {x}, pool);
        add(all, "SumPool", {x}, pool);
        pool["count_include_pad"] = draw(0, 1);
        add(all, "AveragePool", {x}, pool);

        const int64_t groups = draw(1, 3);
        const int64_t in = std::array{1, 3, 8}[draw(0, 2)];
        const int64_t out = std::array{1, 2, 8}[draw(0, 2)];
        window["group"] = groups;
        const Argument data = any(before(pixels, draw(1, 2), groups * in));
        add(all, "Conv", {data, any(before(kernel, groups * out, in)), any({groups * out})},
            window);
        window["output_padding"] = each(rank, 0, 1);
        add(all, "ConvTranspose",
            {data, any(before(kernel, groups * in, out)), any({groups * out})}, window);
    }
    const Shape ones(4, 1);
    add(all, "Conv", {any({2, 16, 5, 4}), any({24, 16, 1, 1})});
    add(all, "Conv", {any({2, 6, 5, 4}), any({4, 3, 1, 1})}, {{"group", 2}});
    add(all, "Conv", {any({2, 16, 6, 5}), any({8, 16, 1, 1})}, {{"strides", Shape{2, 2}}});
    add(all, "Conv", {any({2, 16, 6, 6}), any({16, 1, 3, 3})}, {{"group", 16}, {"pads", ones}});
    add(all, "Conv", {any({1, 3, 7, 6}), any({4, 3, 2, 3})},
        {{"auto_pad", text("SAME_LOWER")}, {"strides", Shape{2, 2}}});
    add(all, "Conv", {any({1, 128, 32, 32}), small({2, 128, 3, 3})}, {{"pads", ones}});
    add(all, "ConvTranspose", {any({1, 2, 3, 4}), any({2, 3, 3, 2})},
        {{"output_shape", Shape{6, 7}}, {"strides", Shape{2, 2}}});
    add(all, "MaxPool", {any({1, 70, 4, 4}, -9, 9)},
        {{"kernel_shape", Shape{3, 3}}, {"auto_pad", text("SAME_UPPER")}});
}

}  // namespace cases

inline std::vector<GradientCase> gradient_cases() {
    cases::Cases all;
    cases::add_arithmetic(all);
    cases::add_movement(all);
    cases::add_products(all);
    cases::add_normalizations(all);
    cases::add_recurrent(all);
    cases::add_windows(all, 12, 8);
    return all;
}

/// Distinct values in a seeded order. Where there is room, they keep 1/256 away from each other,
/// from those of the neighbouring arguments, and from the round numbers at which functions bend.
inline Tensor spread_values(const Argument& argument, size_t position) {
    Tensor tensor({DType::F32, argument.shape.value_or(Shape{})});
    const std::span<float> values = tensor.span<float>();
    const float step = (argument.high - argument.low) / static_cast<float>(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
        const float even = argument.low + step * (static_cast<float>(i) + 0.5F);
        const float offset = static_cast<float>(position % 3 + 1) / 256;
        values[i] = step >= 1.0F / 64 ? std::floor(even * 64) / 64 + offset : even;
    }
    std::mt19937_64 random(position);
    for (size_t i = values.size(); i > 1; --i) {
        std::swap(values[i - 1], values[random() % i]);
    }
    return tensor;
}

struct CaseModel {
    Graph graph;  ///< marked for training; its node `tested` is the case's
    Tensors inputs;
};

/// The loss is the squared error of all results. With `channels_last`, images of rank 4 reach and
/// leave the node in that layout.
inline CaseModel model_of(const GradientCase& given, bool channels_last) {
    Graph graph;
    Tensors inputs;
    const auto add = [&](Node node, int outputs = 1) {
        node.sources = {static_cast<int>(graph.nodes.size())};
        for (int i = 0; i < outputs; ++i) {
            node.outputs.push_back(graph.add_value(fmt::format("y{}", graph.values.size())));
        }
        return graph.nodes.emplace_back(std::move(node)).outputs;
    };
    Node tested{
        .op = given.op, .name = "tested", .attributes = {given.attributes}, .opset = given.opset};
    for (const Argument& argument : given.arguments) {
        const std::string name = fmt::format("x{}", tested.inputs.size());
        ValueId id =
            argument.constant.exists() ? graph.add_constant(name, argument.constant) : kAbsent;
        if (argument.shape) {
            inputs.push_back({name, spread_values(argument, tested.inputs.size())});
            graph.inputs.push_back({id = graph.add_value(name)});
        }
        if (channels_last && argument.shape && argument.shape->size() == 4) {
            id = add({.op = "AveragePool",
                      .inputs = {id},
                      .attributes = {{{"kernel_shape", Shape{1, 1}}}}})[0];
        }
        tested.inputs.push_back(id);
    }
    std::vector<ValueId> parts = add(tested, given.outputs);
    // An input among the results gives even a flat function a gradient to check.
    parts.push_back(graph.inputs.front().value);
    const ValueId flat = graph.add_constant("flat", Tensor::list({-1}));
    for (ValueId& part : parts) {
        part =
            add({.op = "Cast", .inputs = {part}, .attributes = {{{"to", code_of(DType::F32)}}}})[0];
        part = add({.op = "Reshape", .inputs = {part, flat}})[0];
    }
    graph.outputs = {
        {"all", add({.op = "Concat", .inputs = parts, .attributes = {{{"axis", 0}}}})[0]}};
    for (Value& value : graph.values) {
        value.fixed = true;
    }
    return {for_training(std::move(graph), {.loss = Training::Loss::SquaredError,
                                            .frozen_statistics = given.frozen_statistics}),
            inputs};
}

}  // namespace opscope::engine

// Finds the layers that can run on int8, and rewires them. int8_layer.h has the arithmetic.
#include <algorithm>

#include "engine/core/conversion.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/fused.h"
#include "engine/ops/quantized/levels.h"
#include "engine/passes/int8_layer.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

Tensor transposed_copy(const Tensor& tensor, Shape shape, Shape strides) {
    const TensorType type{tensor.type().dtype, std::move(shape)};
    return evaluate(copy_kernel(type, std::move(strides), 0, IndexWidth::Bits64), {tensor}, type);
}

// As (depth, columns). A convolution's depth runs by tap and then by channel, as its patches do.
Tensor upright_weights(const Tensor& stored, const Node& layer) {
    const int64_t rows = stored.shape()[0];
    const int64_t rest = stored.type().count() / rows;
    if (layer.op == kDense) {
        return layer.attributes.flag("transposed")
                   ? transposed_copy(stored, {rest, rows}, {1, rest})
                   : stored;
    }
    const int64_t taps = rest / stored.shape()[1];
    return transposed_copy(stored, {taps, stored.shape()[1], rows}, {1, taps, rest})
        .reshaped({rest, rows});
}

// The constant inputs of an integer operator, in the order of `Part`. None for a layer whose
// weights or bias are not finite.
enum Part : uint8_t { kLevels, kStarts, kFactors, kWasRescaled, kHasLongSums };

std::vector<Tensor> integer_parts(const Node& layer, const Tensor& stored, const Tensor& bias,
                                  Levels input, const Options& options) {
    const int64_t groups = layer.attributes.integer("group", 1);
    const bool depthwise = groups > 1 && stored.shape()[0] == groups && stored.shape()[1] == 1;
    // The depthwise kernel takes the shift off each activation, since it skips the padding.
    input.shift = depthwise ? 0 : input.shift;
    const std::optional<Int8Layer> made =
        quantize_layer(upright_weights(stored, layer), bias, input, options);
    if (!made) {
        return {};
    }
    const int64_t depth = made->weights.shape()[0];
    const int64_t parts = depthwise ? 1 : groups;
    const int64_t columns = made->weights.shape()[1] / parts;
    Tensor levels = made->weights.reshaped({1, depth, parts * columns});
    if (depthwise) {
        levels = cast(levels, DType::I32);
    } else if (parts > 1) {
        levels = transposed_copy(levels, {parts, depth, columns}, {columns, parts * columns, 1});
    }
    return {levels, made->bias.reshaped({parts, columns}), made->scales.reshaped({parts, columns}),
            Tensor::scalar(made->rescaled ? 1 : 0), Tensor::scalar(made->long_sums ? 1 : 0)};
}

bool saturates(const Options& options) {
    return options.backend != BackendKind::Cuda &&
           integer_product_saturates(
               options.backend, options.quant == Quantization::Shifted ? DType::U8 : DType::I8);
}

bool is_quantizable(const Graph& graph, const Node& node) {
    const bool is_conv = node.op == "Conv" || node.op == kFusedConv;
    return node.op == kDense ||
           (is_conv && graph.is_constant(node.inputs[kWeights]) &&
            (node.input(kBias) == kAbsent || graph.is_constant(node.inputs[kBias])));
}

class Quantizer {
public:
    Quantizer(Graph& graph, const Options& options, const Ranges& ranges, DerivedConstants& derived)
        : graph_(&graph),
          options_(&options),
          ranges_(&ranges),
          derived_(&derived),
          uses_(count_uses(graph)) {}

    void run() {
        for (Node& node : graph_->nodes) {
            if (!has_static_ranges(options_->of(node.sources))) {
                nodes_.push_back(std::move(node));
                continue;
            }
            if (is_quantizable(*graph_, node)) {
                convert(node);
            } else if ((node.op == "MatMul" || node.op == "Gemm") &&
                       graph_->is_constant(node.inputs[kWeights])) {
                warn(node,
                     "is not quantized: only a plain f32 matrix of weights is, with a constant "
                     "bias for each column or none");
            } else if (node.op == "Conv" || node.op == kFusedConv) {
                warn(node, "is not quantized: its weights or its bias are not constant");
            }
            nodes_.push_back(std::move(node));
        }
        for (const auto& [what, nodes] : concerned_) {
            const std::string others =
                nodes.size() == 1
                    ? ""
                    : fmt::format(" (and {} more, up to {})", nodes.size() - 1, nodes.back());
            graph_->warn(fmt::format("{} {}{}", nodes.front(), what, others));
        }
        graph_->nodes = std::move(nodes_);
        prune(*graph_);
    }

private:
    void convert(Node& node) {
        Options options = options_->of(node.sources);
        options.weight_bits = weight_bits_of(options);
        if (options.weight_bits == 8 && saturates(options)) {
            graph_->warn(
                "this processor's int8 matrix multiplication can saturate with weight-bits=8; "
                "weight-bits=auto is exact");
        }
        const auto range = ranges_->find(graph_->values[node.inputs[kData]].name);
        const Value stored = graph_->values[node.inputs[kWeights]];
        const int64_t columns =
            graph_->type(node.outputs[0])
                .shape.at(node.op == kDense ? graph_->type(node.outputs[0]).rank() - 1 : 1);
        if (stored.type.count() / columns > kLongestInt8Sum) {
            return warn(node, "stays in f32: its sums are too long for int32");
        }
        Levels input;
        std::vector<Tensor> parts;
        if (range != ranges_->end()) {
            input = activation_levels(range->second, options.quant);
            const Tensor bias = node.input(kBias) == kAbsent
                                    ? Tensor()
                                    : graph_->values[node.inputs[kBias]].constant;
            parts = derived_->get(
                node,
                fmt::format("int8 {} {} {} {}", input.scale, input.shift, options.weight_bits,
                            options.channel_scales),
                {stored.constant, bias},
                [&] { return integer_parts(node, stored.constant, bias, input, options); });
        }
        if (parts.empty()) {
            return warn(node,
                        "stays in f32: it sees values that are not finite, or calibration did not "
                        "reach it");
        }
        if (*parts[kWasRescaled].data<float>() != 0) {
            warn(node, "has coarser weights than usual, because its bias would overflow int32");
        }
        if (--uses_[node.inputs[kWeights]] == 0) {
            graph_->values[node.inputs[kWeights]].constant = {};
        }
        const auto add = [&](std::string_view suffix, const Tensor& tensor) {
            return graph_->add_constant(stored.name + std::string(suffix), tensor);
        };
        const bool dense = node.op == kDense;
        node.inputs = {
            quantized_input(node, input, options.quant),
            add("", parts[kLevels]),
            kAbsent,
            node.input(kResidual),
            add(":scales", parts[kFactors]),
            add(":bias", parts[kStarts]),
            kAbsent,
            dense ? kAbsent : add(":zero", cast(Tensor::list({input.shift}), DType::I32))};
        node.attributes.values[kCalibrated] = int64_t{1};
        node.attributes.values["long_sums"] =
            int64_t{*parts[kHasLongSums].data<float>() != 0 ? 1 : 0};
        node.attributes.values["weight_shape"] = stored.type.shape;
        node.shown_as = "Q" + node.type();
        node.op = dense ? kIntegerDense : kIntegerConv;
    }

    // Layers that read one tensor share one Quantize node, which counts with the first of them.
    ValueId quantized_input(const Node& layer, Levels levels, Quantization mode) {
        const ValueId input = layer.inputs[kData];
        const auto [entry, is_new] = quantized_.try_emplace({input, mode});
        if (is_new) {
            const DType dtype = mode == Quantization::Signed ? DType::I8 : DType::U8;
            entry->second = graph_->add_value(graph_->values[input].name + ":int8",
                                              {dtype, graph_->type(input).shape});
            graph_->values[entry->second].levels = levels;
            nodes_.push_back({.op = kQuantize,
                              .name = layer.name,
                              .inputs = {input},
                              .outputs = {entry->second},
                              .attributes = {{{"to", code_of(dtype)},
                                              {"scale", levels.scale},
                                              {"shift", int64_t{levels.shift}}}},
                              .sources = layer.sources,
                              .conversion = true});
        }
        return entry->second;
    }

    void warn(const Node& node, const std::string& what) {
        concerned_[what].push_back(node.label());
    }

    Graph* graph_;
    const Options* options_;
    const Ranges* ranges_;
    DerivedConstants* derived_;
    std::vector<int> uses_;
    std::vector<Node> nodes_;
    std::map<std::pair<ValueId, Quantization>, ValueId> quantized_;
    std::map<std::string, std::vector<std::string>> concerned_;  // nodes, by the warning
};

// The nodes that make a value for one reader, if they can all work on that reader's levels: int8
// layers, and operators that only pick among their elements. Otherwise none.
std::vector<Node*> level_writers(const Graph& graph, const Options& options,
                                 const std::vector<Node*>& sole_writers, ValueId value) {
    std::vector<Node*> nodes{sole_writers[value]};
    bool pools = false;
    for (size_t i = 0; i < nodes.size(); ++i) {
        const Node* node = nodes[i];
        if (node == nullptr || !options.of(node->sources).fusion) {
            return {};
        }
        if (node->attributes.has(kCalibrated)) {
            // The range after a pool lacks the low values before it, unless Relu took those away.
            const Epilogue epilogue = epilogue_of(*node);
            const bool fits = !pools || (epilogue.activation.kind == Activation::Kind::Relu &&
                                         !epilogue.residual);
            if (i > 0 && (node->op != kIntegerConv || !fits)) {
                return {};
            }
            continue;
        }
        if ((node->op != "MaxPool" && node->op != "Concat") ||
            options.backend == BackendKind::Cuda || graph.type(node->outputs[0]).count() == 0) {
            return {};
        }
        pools = pools || node->op == "MaxPool";
        for (const ValueId input : node->inputs) {
            nodes.push_back(sole_writers[input]);
        }
    }
    return nodes;
}

// A layer whose result only other int8 layers read writes their levels itself.
void keep_levels_between_layers(Graph& graph, const Options& options) {
    const std::vector<int> uses = count_uses(graph);
    std::vector<Node*> sole_writers(uses.size());
    for (Node& node : graph.nodes) {
        sole_writers[node.outputs[0]] = uses[node.outputs[0]] == 1 ? &node : nullptr;
        if (node.op != kQuantize || !options.of(node.sources).fusion) {
            continue;
        }
        const std::vector<Node*> writers =
            level_writers(graph, options, sole_writers, node.inputs[0]);
        for (Node* writer : writers) {
            Value& result = graph.values[writer->outputs[0]];
            result.type.dtype = graph.type(node.outputs[0]).dtype;
            result.levels = graph.values[node.outputs[0]].levels;
            if (writer->attributes.has(kCalibrated)) {
                writer->attributes.values.insert(node.attributes.values.begin(),
                                                 node.attributes.values.end());
            } else if (writer->op == "MaxPool") {
                writer->shown_as = writer->type();
                writer->op = kMaxPoolLevels;
            }
        }
        if (!writers.empty()) {
            graph.values[node.outputs[0]].name = graph.values[node.inputs[0]].name;
            writers[0]->outputs = std::exchange(node.outputs, {});
        }
    }
    prune(graph);
}

}  // namespace

int weight_bits_of(const Options& options) {
    // A dynamic layer's data is u8, as that of `shifted` is, which other runtimes multiply alike.
    Options own = options;
    own.quant = own.quant == Quantization::Dynamic ? Quantization::Shifted : own.quant;
    if (own.weight_bits != 0 || !has_static_ranges(own)) {
        return own.weight_bits;
    }
    return saturates(own) ? 7 : 8;
}

void quantize(Graph& graph, const Options& options, const Ranges& ranges,
              DerivedConstants& derived) {
    Quantizer(graph, options, ranges, derived).run();
    keep_levels_between_layers(graph, options);
}

}  // namespace opscope::engine

#include "engine/convert/layer_forms.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/core/conversion.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/decoding/block_weights.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/quantized/row_scaled.h"
#include "engine/passes/quantize_rows.h"

namespace opscope::engine {
namespace {

// Adds nodes and constants under names that the graph does not have yet.
class NodeWriter {
public:
    explicit NodeWriter(Graph& graph) : graph_(&graph) {
        for (const Value& value : graph.values) {
            taken_.insert(value.name);
        }
        for (const Node& node : graph.nodes) {
            taken_.insert(node.name);
        }
    }

    void work_for(const Node& node) {
        owner_ = node.name.empty() ? fmt::format("#{}", node.sources.front()) : node.name;
    }

    [[nodiscard]] const std::string& owner() const { return owner_; }

    ValueId constant(std::string_view role, Tensor tensor) {
        return graph_->add_constant(free_name(role), std::move(tensor));
    }

    ValueId add(const std::string& op, std::vector<ValueId> inputs, AttributeMap attributes = {}) {
        const std::string name = free_name(op.substr(op.rfind('.') + 1));
        return add({op, name, std::move(inputs), {}, {std::move(attributes)}});
    }

    /// With a new value for its result.
    ValueId add(Node node) {
        node.outputs = {graph_->add_value(free_name("out"))};
        return graph_->nodes.emplace_back(std::move(node)).outputs[0];
    }

    /// Has the last node write this value instead.
    void end_in(ValueId value) { graph_->nodes.back().outputs = {value}; }

private:
    std::string free_name(std::string_view role) {
        std::string name = fmt::format("{}:{}", owner_, role);
        for (int number = 2; !taken_.insert(name).second; ++number) {
            name = fmt::format("{}:{}{}", owner_, role, number);
        }
        return name;
    }

    Graph* graph_;
    std::string owner_;
    std::set<std::string> taken_;
};

Tensor scaled_floats(const Tensor& values, float factor) {
    const Tensor result(values.type());
    std::ranges::transform(values.span<float>(), result.data<float>(),
                           [=](float value) { return value * factor; });
    return result;
}

class LayerWriter {
public:
    LayerWriter(Graph& graph, std::span<const WeightedLayer> layers, const Options& options,
                const RangeFinder& range_of)
        : graph_(&graph), options_(&options), range_of_(&range_of), out_(graph) {
        std::set<ValueId> read_in_float;
        for (const WeightedLayer& layer : layers) {
            const Node& node = graph.nodes[layer.node];
            const Options& own = options.of(node.sources);
            layers_[layer.node] = &layer;
            if (!layer.convolution) {
                products_[node.inputs[kData]].push_back(layer.weights);
            } else if (has_static_ranges(own)) {
                held_.try_emplace(node.inputs[kData], &own);
                held_.try_emplace(layer.result, &own);
            } else {
                read_in_float.insert(node.inputs[kData]);
            }
        }
        std::erase_if(held_, [&](const auto& entry) {
            return entry.first == kAbsent || read_in_float.contains(entry.first);
        });
    }

    std::map<std::string, int> run() {
        std::vector<Node> nodes = std::exchange(graph_->nodes, {});
        for (size_t position = 0; position < nodes.size(); ++position) {
            const Node& node = nodes[position];
            out_.work_for(node);
            if (!layers_.contains(position) || !convert(node, *layers_[position])) {
                Node& kept = graph_->nodes.emplace_back(node);
                for (ValueId& input : kept.inputs) {
                    input = rounded_for_all_.contains(input) ? rounded_for_all_[input] : input;
                }
                if (const auto sum = sums_.find(position); sum != sums_.end()) {
                    kept.inputs = sum->second;
                }
            }
            std::ranges::for_each(node.outputs, [&](ValueId output) { hold_in_int8(output); });
        }
        return counts_;
    }

private:
    // Between int8 convolutions every reader takes the rounded tensor, so that a runtime can do
    // additions and pooling on int8 too.
    void hold_in_int8(ValueId value) {
        const auto found = held_.find(value);
        if (const Range* range =
                found == held_.end() ? nullptr : (*range_of_)(value, *found->second)) {
            const Quantization mode = found->second->quant;
            rounded_for_all_[value] = rounded(value, activation_levels(*range, mode), mode);
        }
    }

    bool convert(const Node& node, const WeightedLayer& layer) {
        Options options = options_->of(node.sources);
        options.weight_bits = weight_bits_of(options);
        std::string form = describe(options).at("quant");
        bool done = false;
        if (has_static_ranges(options)) {
            done = write_static(node, layer, options);
        } else if (options.quant == Quantization::Dynamic && !layer.convolution) {
            done = write_dynamic(node, layer, options);
        } else if (is_quantized(options) && !layer.convolution) {
            done = write_blocks(node, layer, options.quant == Quantization::Int4 ? 4 : 8);
        }
        if (!done && options.precision != DType::F32) {
            form = name_of(options.precision);
            write_narrow(node, layer, options.precision);
            done = true;
        }
        if (done) {
            out_.end_in(node.outputs[0]);
            ++counts_[form];
        }
        return done;
    }

    bool stays_in_float(const Node& node) {
        graph_->warn(node.label() +
                     " stays in f32: it sees values that are not finite, or its sums are too "
                     "long for int32");
        return false;
    }

    // What a product reads: its data, smoothed if it is to be.
    struct Operand {
        ValueId value = kAbsent;
        Tensor factors;
    };

    Operand operand_of(const Node& node, const WeightedLayer& layer, const Options& options) {
        const ValueId data = node.inputs[kData];
        const Range* range =
            !layer.convolution && is_smoothed(options) ? (*range_of_)(data, options) : nullptr;
        if (range == nullptr) {
            return {data};
        }
        Operand& operand = smoothed_[{data, options.smooth}];
        if (operand.value == kAbsent) {
            operand.factors = smoothing_factors(*range, products_[data], options.smooth);
            operand.value = out_.add("Mul", {data, out_.constant("factors", operand.factors)});
        }
        return operand;
    }

    // Signed values are written as u8 around 128, which is the same, and which runtimes are faster
    // on.
    ValueId rounded(ValueId value, Levels levels, Quantization mode) {
        const auto [entry, is_new] = rounded_.try_emplace({value, levels.scale, mode});
        if (is_new) {
            levels.shift = mode == Quantization::Signed ? kRowZero : levels.shift;
            const ValueId scale = out_.constant("scale", Tensor::scalar(1 / levels.scale));
            const ValueId zero =
                out_.constant("zero", cast(Tensor::list({levels.shift}), DType::U8).reshaped({}));
            entry->second =
                out_.add("DequantizeLinear",
                         {out_.add("QuantizeLinear", {value, scale, zero}), scale, zero});
        }
        return entry->second;
    }

    ValueId from_levels(std::string_view role, const Tensor& levels, const Tensor& scales,
                        int64_t axis) {
        const Tensor zeros({levels.type().dtype, scales.shape()});
        std::ranges::fill(zeros.span<std::byte>(), std::byte{});
        return out_.add("DequantizeLinear",
                        {out_.constant(role, levels), out_.constant("scales", scales),
                         out_.constant("zeros", zeros)},
                        {{"axis", axis}});
    }

    // It keeps the layer's name. A Gemm's bias is added apart, by `with_bias`.
    ValueId product(ValueId data, ValueId weights) {
        return out_.add({"MatMul", out_.owner(), {data, weights}});
    }

    void with_bias(ValueId sums, ValueId bias) {
        if (bias != kAbsent) {
            out_.add("Add", {sums, bias});
        }
    }

    bool write_static(const Node& node, const WeightedLayer& layer, const Options& options) {
        const Range* range = (*range_of_)(node.inputs[kData], options);
        if (range == nullptr || layer.weights.depth() > kLongestInt8Sum) {
            return stays_in_float(node);
        }
        const auto [data, factors] = operand_of(node, layer, options);
        const Levels input = activation_levels(
            factors.exists() ? smoothed_range(*range, factors) : *range, options.quant);
        const int64_t columns = layer.weights.stored.type().count() / layer.weights.depth();
        const Tensor bias =
            layer.bias.exists() && layer.bias.shape() == Shape{columns} ? layer.bias : layer.addend;
        const std::optional<Int8Layer> made =
            quantize_layer(layer.weights.upright(factors), bias, {input.scale, 0}, options);
        if (!made) {
            return stays_in_float(node);
        }
        const ValueId levels = rounded(data, input, options.quant);
        const Tensor scales = scaled_floats(made->scales, input.scale);
        // With a bias in f32, ONNX Runtime would fuse the layer into a Gemm in f32.
        const ValueId rounded_bias =
            bias.exists() ? from_levels("bias", made->bias, made->scales, 0) : node.input(kBias);
        if (!layer.convolution) {
            const ValueId sums = product(levels, from_levels("weights", made->weights, scales, 1));
            if (layer.addend.exists()) {
                sums_[layer.adder] = {node.outputs[0], rounded_bias};
            } else {
                with_bias(sums, rounded_bias);
            }
            return true;
        }
        const TensorType type{DType::I8, {layer.weight_shape[0], layer.weights.depth()}};
        const Tensor weights = evaluate(
            copy_kernel(type, {1, type.shape[0]}, 0, IndexWidth::Bits64), {made->weights}, type);
        Node conv = node;
        conv.name = out_.owner();
        conv.inputs = {levels,
                       from_levels("weights", weights.reshaped(layer.weight_shape), scales, 0)};
        if (layer.bias.exists()) {
            conv.inputs.push_back(rounded_bias);
        }
        out_.add(std::move(conv));
        return true;
    }

    ValueId along_rows(const char* op, ValueId data) {
        constexpr int kAxesAsInput = 18;
        return graph_->opset < kAxesAsInput
                   ? out_.add(op, {data}, {{"axes", Shape{-1}}})
                   : out_.add(op, {data, out_.constant("axes", Tensor::list({-1}))});
    }

    bool write_dynamic(const Node& node, const WeightedLayer& layer, const Options& options) {
        const auto [data, factors] = operand_of(node, layer, options);
        const std::optional<Int8Layer> made =
            row_scaled_layer(layer.weights.upright(factors), options);
        if (!made) {
            return stays_in_float(node);
        }
        const auto [entry, is_new] = rows_.try_emplace(data);
        auto& [levels, extents] = entry->second;
        if (is_new) {
            const ValueId highs = along_rows("ReduceMax", data);
            const ValueId lows = out_.add("Neg", {along_rows("ReduceMin", data)});
            extents = out_.add(
                "Max", {highs, lows, out_.constant("least", Tensor::scalar(kLeastRowExtent))});
            levels = rounded(out_.add("Mul", {data, out_.add("Reciprocal", {extents})}),
                             {kRowLevels, kRowZero}, Quantization::Shifted);
        }
        const ValueId sums =
            product(levels, from_levels("weights", made->weights, made->scales, 1));
        with_bias(out_.add("Mul", {sums, extents}), node.input(kBias));
        return true;
    }

    bool write_blocks(const Node& node, const WeightedLayer& layer, int64_t bits) {
        const Tensor& stored = layer.weights.stored;
        if (!std::ranges::all_of(stored.span<float>(),
                                 [](float weight) { return std::isfinite(weight); })) {
            return stays_in_float(node);
        }
        const BlockWeights blocks =
            quantize_blocks(stored, layer.weights.transposed, bits, kWeightBlock);
        const AttributeMap attributes{{"K", layer.weights.depth()},
                                      {"N", blocks.scales.shape()[0]},
                                      {"bits", bits},
                                      {"block_size", kWeightBlock},
                                      {"accuracy_level", int64_t{bits == 4 ? 4 : 0}}};
        const std::vector inputs{node.inputs[kData], out_.constant("weights", blocks.codes),
                                 out_.constant("scales", blocks.scales)};
        with_bias(out_.add({"com.microsoft.MatMulNBits", out_.owner(), inputs, {}, {attributes}}),
                  node.input(kBias));
        return true;
    }

    void write_narrow(const Node& node, const WeightedLayer& layer, DType type) {
        const auto [entry, is_new] = narrowed_.try_emplace({node.inputs[kData], type});
        if (is_new) {
            entry->second = out_.add("Cast", {node.inputs[kData]}, {{"to", code_of(type)}});
        }
        Node narrow = node;
        narrow.inputs = {
            entry->second,
            out_.constant("weights",
                          cast(layer.weights.stored, type).reshaped(layer.weight_shape))};
        if (layer.bias.exists()) {
            narrow.inputs.push_back(out_.constant("bias", cast(layer.bias, type)));
        }
        constexpr int kFirstWithBf16Conv = 22;
        require(!layer.convolution || type != DType::BF16 || graph_->opset >= kFirstWithBf16Conv,
                "{}: ONNX has no bf16 convolution before opset {}; use precision=f16, or export "
                "the model with a later opset",
                node.label(), kFirstWithBf16Conv);
        out_.add("Cast", {out_.add(std::move(narrow))}, {{"to", code_of(DType::F32)}});
    }

    Graph* graph_;
    const Options* options_;
    const RangeFinder* range_of_;
    NodeWriter out_;
    std::map<size_t, const WeightedLayer*> layers_;          // by node
    std::map<ValueId, std::vector<WeightMatrix>> products_;  // by what they read
    std::map<ValueId, const Options*> held_;                 // in int8, by a layer with these
    std::map<ValueId, ValueId> rounded_for_all_;
    std::map<size_t, std::vector<ValueId>>
        sums_;  // the inputs of the nodes that add a layer's bias
    std::map<std::tuple<ValueId, float, Quantization>, ValueId> rounded_;
    std::map<std::pair<ValueId, float>, Operand> smoothed_;
    std::map<ValueId, std::pair<ValueId, ValueId>> rows_;
    std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
    std::map<std::string, int> counts_;
};

}  // namespace

std::map<std::string, int> write_layers(Graph& graph, std::span<const WeightedLayer> layers,
                                        const Options& options, const RangeFinder& range_of) {
    return LayerWriter(graph, layers, options, range_of).run();
}

}  // namespace opscope::engine

#include "engine/passes/quantize_rows.h"

#include "engine/ops/fused.h"
#include "engine/ops/quantized/row_scaled.h"
#include "engine/passes/smoothing.h"

namespace opscope::engine {
namespace {

class RowQuantizer {
public:
    RowQuantizer(Graph& graph, DerivedConstants& derived) : graph_(&graph), derived_(&derived) {}

    void add(Node node, const Options& options) {
        if (node.attributes.has(kSmooths)) {
            smoothing_[node.outputs[0]] = node.inputs;
        }
        if (node.op == kDense && options.quant == Quantization::Dynamic) {
            convert(node, options);
        }
        graph_->nodes.push_back(std::move(node));
    }

private:
    void convert(Node& node, const Options& options) {
        const Value stored = graph_->values[node.inputs[kWeights]];
        const std::vector<Tensor> parts = derived_->get(
            node, fmt::format("rows {} {}", options.weight_bits, options.channel_scales),
            {stored.constant}, [&] {
                const WeightMatrix weights{stored.constant, node.attributes.flag("transposed")};
                const std::optional<Int8Layer> made = row_scaled_layer(weights.upright(), options);
                return made ? std::vector{made->weights, made->scales, made->bias}
                            : std::vector<Tensor>{};
            });
        if (parts.empty()) {
            return graph_->warn(node.label() +
                                " stays in f32: its weights are not finite, or its sums are too "
                                "long for int32");
        }
        const auto [levels, scales] = rows_of(node);
        node.inputs = {levels,
                       graph_->add_constant(stored.name, parts[0]),
                       node.input(kBias),
                       node.input(kResidual),
                       graph_->add_constant(stored.name + ":scales", parts[1]),
                       graph_->add_constant(stored.name + ":offsets", parts[2]),
                       scales};
        node.attributes.values[kQuantizedByBuild] = int64_t{1};
        node.shown_as = "Q" + node.type();
        node.op = kRowScaledDense;
    }

    // Layers that read one tensor share the conversion, which does the smoothing too.
    std::pair<ValueId, ValueId> rows_of(const Node& layer) {
        const ValueId data = layer.inputs[kData];
        const auto [entry, is_new] = converted_.try_emplace(data);
        if (is_new) {
            const std::string name = graph_->values[data].name;
            Shape shape = graph_->type(data).shape;
            entry->second.first = graph_->add_value(name + ":int8", {DType::U8, shape});
            shape.back() = 1;
            entry->second.second = graph_->add_value(name + ":scales", {DType::F32, shape});
            graph_->nodes.push_back(
                {.op = kQuantizeRows,
                 .name = layer.name,
                 .inputs = smoothing_.contains(data) ? smoothing_[data] : std::vector{data},
                 .outputs = {entry->second.first, entry->second.second},
                 .sources = layer.sources,
                 .conversion = true});
        }
        return entry->second;
    }

    Graph* graph_;
    DerivedConstants* derived_;
    std::map<ValueId, std::vector<ValueId>> smoothing_;  // each such node's inputs, by its result
    std::map<ValueId, std::pair<ValueId, ValueId>> converted_;
};

}  // namespace

std::optional<Int8Layer> row_scaled_layer(const Tensor& weights, Options options) {
    options.quant = Quantization::Shifted;
    options.weight_bits = weight_bits_of(options);
    return weights.shape()[0] > kLongestInt8Sum
               ? std::nullopt
               : quantize_layer(weights, {}, {1, kRowZero}, options);
}

void quantize_rows(Graph& graph, const Options& options, DerivedConstants& derived) {
    RowQuantizer quantizer(graph, derived);
    for (Node& node : std::exchange(graph.nodes, {})) {
        const Options& own = options.of(node.sources);
        quantizer.add(std::move(node), own);
    }
    prune(graph);
}

}  // namespace opscope::engine

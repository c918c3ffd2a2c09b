#include "engine/passes/fold.h"

#include <algorithm>

#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

bool should_fold(const Graph& graph, const Node& node, size_t quantized_bytes) {
    // A result that is large, and far larger than its inputs, would only waste memory. But
    // quantized weights are dequantized once, and on the way their scales may grow to the size of
    // the result.
    constexpr size_t kLarge = size_t{64} << 20;
    constexpr size_t kWidening = 8;
    constexpr size_t kDequantizing = 32;  // from one bit to f32
    const Operator& row = operator_of(node);
    if (row.layout == LayoutRule::TypesOnly) {
        return true;
    }
    size_t read = 0;
    for (const ValueId input : values_read(node)) {
        if (!graph.is_constant(input)) {
            return false;
        }
        read += graph.type(input).bytes();
    }
    return row.folds && row.layout != LayoutRule::ChannelsLast &&
           graph.type(node.outputs[0]).bytes() <=
               std::max({kWidening * read, kDequantizing * quantized_bytes, kLarge});
}

std::vector<Tensor> results_of(Graph& graph, const Node& node, const std::vector<Tensor>& inputs,
                               const Options& options) {
    const Kernel kernel = prepare_node(graph, node, options);
    if (!kernel.run) {
        return {{graph.type(node.outputs[0]), inputs[0].memory()}};
    }
    const Memory scratch = allocate(kernel.scratch_bytes);
    Buffers buffers{.scratch = scratch.get()};
    for (const Tensor& input : inputs) {
        buffers.inputs.push_back(input.data());
    }
    std::vector<Tensor> results;
    for (const ValueId id : node.outputs) {
        results.push_back(id == kAbsent ? Tensor() : Tensor(graph.type(id)));
        buffers.outputs.push_back(results.back().data());
    }
    kernel.run(buffers);
    return results;
}

}  // namespace

size_t largest_quantized_bytes(const Graph& graph) {
    size_t largest = 0;
    for (const Value& value : graph.values) {
        const TensorType& type = value.constant.type();
        if (value.constant.exists() && (size_of(type.dtype) == 1 || is_integer(type.dtype))) {
            largest = std::max(largest, type.bytes());
        }
    }
    return largest;
}

bool try_to_fold(Graph& graph, const Node& node, const Options& options, DerivedConstants& derived,
                 size_t quantized_bytes) {
    if (!should_fold(graph, node, quantized_bytes)) {
        return false;
    }
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) {
        inputs.push_back(id == kAbsent ? Tensor() : graph.values[id].constant);
    }
    std::string wanted;
    for (const ValueId id : node.outputs) {
        wanted += id == kAbsent ? "," : graph.type(id).text() + ",";
    }
    const std::vector<Tensor> results =
        derived.get(node, wanted, inputs, [&] { return results_of(graph, node, inputs, options); });
    for (size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i] != kAbsent) {
            graph.values[node.outputs[i]].constant = results[i];
        }
    }
    return true;
}

}  // namespace opscope::engine

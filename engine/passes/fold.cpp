#include "engine/passes/fold.h"

#include <algorithm>

#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

bool should_fold(const Graph& graph, const Node& node) {
    // A result that is large, and far larger than its inputs, would only waste memory.
    constexpr size_t kLarge = size_t{64} << 20;
    constexpr size_t kWidening = 8;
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
           graph.type(node.outputs[0]).bytes() <= std::max(kWidening * read, kLarge);
}

}  // namespace

bool try_to_fold(Graph& graph, const Node& node, const Options& options) {
    if (!should_fold(graph, node)) {
        return false;
    }
    const Kernel kernel = prepare_node(graph, node, options);
    if (!kernel.run) {
        Value& view = graph.values[node.outputs[0]];
        view.constant = {view.type, graph.values[node.inputs[0]].constant.memory()};
        return true;
    }
    const Memory scratch = allocate(kernel.scratch_bytes);
    Buffers buffers{.scratch = scratch.get()};
    for (const ValueId id : node.inputs) {
        buffers.inputs.push_back(id == kAbsent ? nullptr : graph.values[id].constant.data());
    }
    for (const ValueId id : node.outputs) {
        if (id != kAbsent) {
            graph.values[id].constant = Tensor(graph.type(id));
        }
        buffers.outputs.push_back(id == kAbsent ? nullptr : graph.values[id].constant.data());
    }
    kernel.run(buffers);
    return true;
}

}  // namespace opscope::engine

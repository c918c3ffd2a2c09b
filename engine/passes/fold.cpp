#include <algorithm>
#include <limits>

#include "engine/ops/operator.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

void require_addressable(const Graph& graph, const std::vector<ValueId>& ids,
                         const Options& options) {
    constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
    for (const ValueId id : ids) {
        if (id != kAbsent && options.index == IndexWidth::Bits32 &&
            graph.type(id).count() > kMost) {
            reject(
                "tensor '{}' ({}) has {} elements, and index=32 addresses at most {}; use "
                "index=64",
                graph.values[id].name, graph.type(id).text(), graph.type(id).count(), kMost);
        }
    }
}

bool should_fold(const Graph& graph, const Node& node) {
    // A result that is large, and larger than its inputs, would only waste memory as a constant.
    constexpr size_t kLarge = size_t{64} << 20;
    const LayoutRule rule = operator_of(node).layout;
    if (rule == LayoutRule::TypesOnly) {
        return true;
    }
    size_t read = 0;
    for (const ValueId input : node.inputs) {
        if (input != kAbsent && !graph.is_constant(input)) {
            return false;
        }
        read += input == kAbsent ? 0 : graph.type(input).bytes();
    }
    return rule != LayoutRule::ChannelsLast &&
           graph.type(node.outputs[0]).bytes() <= std::max(read, kLarge);
}

void fold(Graph& graph, const Node& node, const Options& options) {
    const Kernel kernel = prepare_node(graph, node, options);
    if (!kernel.run) {
        Value& view = graph.values[node.outputs[0]];
        view.constant = {view.type, graph.values[node.inputs[0]].constant.memory()};
        return;
    }
    try {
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
    } catch (const InputError& error) {
        reject("{}: {}", node.label(), error.what());
    }
}

}  // namespace

void infer_and_fold(Graph& graph, const Options& options) {
    prune(graph);
    std::vector<int> uses = count_uses(graph);
    std::vector<Node> kept;
    for (Node& node : graph.nodes) {
        // An optional output that nobody reads need not be computed.
        for (size_t i = 1; i < node.outputs.size(); ++i) {
            if (node.outputs[i] != kAbsent && uses[node.outputs[i]] == 0) {
                node.outputs[i] = kAbsent;
            }
        }
        require_addressable(graph, node.inputs, options);
        infer_node(graph, node, options);
        require_addressable(graph, node.outputs, options);
        if (!should_fold(graph, node)) {
            kept.push_back(std::move(node));
            continue;
        }
        fold(graph, node, options);
        for (const ValueId input : node.inputs) {
            if (input != kAbsent && --uses[input] == 0) {
                graph.values[input].constant = {};
            }
        }
    }
    graph.nodes = std::move(kept);
    prune(graph);
}

}  // namespace opscope::engine

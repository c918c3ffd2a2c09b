#include "engine/graph/graph.h"

#include <algorithm>
#include <ranges>

namespace opscope::engine {

std::string Node::label() const {
    if (name.empty() && !sources.empty()) {
        return fmt::format("node #{} ({})", sources.front(), type());
    }
    return fmt::format("node '{}' ({})", name, type());
}

ValueId Graph::add_value(std::string name, TensorType type) {
    values.push_back({.name = std::move(name), .type = std::move(type)});
    return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
    const ValueId id = add_value(std::move(name), tensor.type());
    values[id].constant = std::move(tensor);
    return id;
}

std::vector<int> count_uses(const Graph& graph) {
    std::vector<int> uses(graph.values.size());
    for (const Node& node : graph.nodes) {
        for (const ValueId input : node.inputs) {
            if (input != kAbsent) {
                ++uses[input];
            }
        }
    }
    for (const GraphOutput& output : graph.outputs) {
        ++uses[output.value];
    }
    return uses;
}

void prune(Graph& graph) {
    std::vector<bool> needed(graph.values.size());
    for (const GraphOutput& output : graph.outputs) {
        needed[output.value] = true;
    }
    const auto is_needed = [&](ValueId id) { return id != kAbsent && needed[id]; };
    for (Node& node : std::views::reverse(graph.nodes)) {
        if (std::ranges::none_of(node.outputs, is_needed)) {
            node.outputs.clear();
            continue;
        }
        for (const ValueId input : node.inputs) {
            if (input != kAbsent) {
                needed[input] = true;
            }
        }
    }
    std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
    for (size_t id = 0; id < graph.values.size(); ++id) {
        if (!needed[id]) {
            graph.values[id].constant = {};
        }
    }
}

}  // namespace opscope::engine

#include "engine/graph/graph.h"

#include <algorithm>
#include <ranges>

#include "common/text.h"

namespace opscope::engine {
namespace {

std::vector<ValueId> output_values(const Graph& graph) {
    std::vector<ValueId> ids;
    for (const GraphOutput& output : graph.outputs) {
        if (output.value != kAbsent) {
            ids.push_back(output.value);
        }
    }
    return ids;
}

}  // namespace

int Attributes::choice(std::string_view name, std::string_view choices) const {
    const std::vector<std::string> words = split(choices, " ");
    const std::string given = text(name, words.front());
    const auto found = std::ranges::find(words, given);
    require(found != words.end(), "{}='{}' is not valid; it may be {}", name, given,
            join(words, ", "));
    return static_cast<int>(found - words.begin());
}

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

void Graph::warn(std::string text) {
    if (std::ranges::find(warnings, text) == warnings.end()) {
        warnings.push_back(std::move(text));
    }
}

namespace {

template <typename Visit>
void for_each_value_read(const Node& node, const Visit& visit) {
    for (const ValueId id : node.inputs) {
        if (id != kAbsent) {
            visit(id);
        }
    }
    for (const auto& [name, attribute] : node.attributes.values) {
        if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
            std::ranges::for_each((*body)->captured, visit);
        }
    }
}

}  // namespace

std::vector<ValueId> values_read(const Node& node) {
    std::vector<ValueId> ids;
    ids.reserve(node.inputs.size());
    for_each_value_read(node, [&](ValueId id) { ids.push_back(id); });
    return ids;
}

std::vector<int> count_uses(const Graph& graph) {
    std::vector<int> uses(graph.values.size());
    for (const Node& node : graph.nodes) {
        for_each_value_read(node, [&](ValueId id) { ++uses[id]; });
    }
    for (const ValueId output : output_values(graph)) {
        ++uses[output];
    }
    return uses;
}

std::vector<bool> prune_nodes(std::vector<Node>& nodes, const std::vector<ValueId>& wanted,
                              size_t value_count) {
    std::vector<bool> needed(value_count);
    for (const ValueId id : wanted) {
        needed[id] = true;
    }
    const auto is_needed = [&](ValueId id) { return id != kAbsent && needed[id]; };
    for (Node& node : std::views::reverse(nodes)) {
        if (std::ranges::none_of(node.outputs, is_needed)) {
            node.outputs.clear();
            continue;
        }
        for_each_value_read(node, [&](ValueId id) { needed[id] = true; });
    }
    std::erase_if(nodes, [](const Node& node) { return node.outputs.empty(); });
    return needed;
}

void prune(Graph& graph) {
    const std::vector<bool> needed =
        prune_nodes(graph.nodes, output_values(graph), graph.values.size());
    for (size_t id = 0; id < graph.values.size(); ++id) {
        if (!needed[id] && graph.values[id].constant.exists()) {
            graph.values[id].constant = {};
        }
    }
}

}  // namespace opscope::engine

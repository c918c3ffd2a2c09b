#include "engine/runtime/extraction.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/graph/node_options.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"

namespace opscope::engine {
namespace {

Graph with_outputs(Graph graph, const std::vector<ValueId>& values) {
    graph.outputs.clear();
    for (const ValueId id : values) {
        graph.outputs.push_back({graph.values[id].name, id});
    }
    return graph;
}

std::vector<Node> named_nodes(const Graph& model, const std::vector<std::string>& patterns) {
    const auto names = [](const std::string& pattern, const Node& node) {
        // The nodes of a function have the name of its call before their own.
        return is_named_by(pattern, node.name, node.sources.front()) ||
               (node.name.starts_with(pattern + "/"));
    };
    for (const std::string& pattern : patterns) {
        if (std::ranges::none_of(model.nodes,
                                 [&](const Node& node) { return names(pattern, node); })) {
            std::vector<std::string> known{"#0"};
            std::ranges::transform(model.nodes, std::back_inserter(known), &Node::name);
            std::erase(known, "");
            reject(
                "no node is named '{}'; did you mean '{}'? For a node inside an If or a Loop, name "
                "that",
                pattern, nearest(pattern, known));
        }
    }
    std::vector<Node> nodes = model.nodes;
    std::erase_if(nodes, [&](const Node& node) {
        return std::ranges::none_of(
            patterns, [&](const std::string& pattern) { return names(pattern, node); });
    });
    return nodes;
}

struct Border {
    std::vector<ValueId> read;
    std::vector<ValueId> written;
};

// A result belongs to the border if anything else reads it, or if nothing at all does.
Border border_of(const Graph& model, const std::vector<Node>& nodes) {
    Border border;
    const std::vector<int> all_uses = count_uses(model);
    std::vector<int> own_uses(all_uses.size());
    std::set<ValueId> known;
    for (const Node& node : nodes) {
        for (const ValueId id : values_read(node)) {
            ++own_uses[id];
            if (known.insert(id).second) {
                border.read.push_back(id);
            }
        }
        known.insert(node.outputs.begin(), node.outputs.end());
    }
    for (const Node& node : nodes) {
        for (const ValueId id : node.outputs) {
            if (id != kAbsent &&
                (all_uses[id] > own_uses[id] || (all_uses[id] == 0 && id == node.outputs[0]))) {
                border.written.push_back(id);
            }
        }
    }
    return border;
}

// An input whose elements shape the plan would be wrong with any others.
void freeze_deciding_inputs(Extract& part) {
    const Session session(part.graph, {}, part.inputs);
    for (size_t i = part.inputs.size(); i-- > 0;) {
        const ValueId id = part.graph.inputs[i].value;
        if (session.plan().graph().values[id].shapes_plan) {
            part.graph.values[id].constant = part.inputs[i].tensor;
            part.graph.inputs.erase(part.graph.inputs.begin() + i);
            part.inputs.erase(part.inputs.begin() + i);
        }
    }
    if (!session.outcomes().empty()) {
        part.graph.warn(
            "sizes among these nodes depend on their data; --save keeps that data, for --data");
    }
}

}  // namespace

Graph settled(Graph graph) {
    std::vector<ValueId> wanted;
    std::ranges::transform(graph.outputs, std::back_inserter(wanted), &GraphOutput::value);
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
        if (graph.values[id].open) {
            wanted.push_back(id);
        }
    }
    const Session session(with_outputs(graph, wanted), {}, make_inputs(graph, {}).tensors);
    const Graph& planned = session.plan().graph();
    for (size_t i = 0; i < wanted.size(); ++i) {
        Value& value = graph.values[wanted[i]];
        require(planned.outputs[i].value != kAbsent, "'{}' is not a tensor", value.name);
        const Value& found = planned.values[planned.outputs[i].value];
        value.type = found.type;
        if (std::exchange(value.open, false)) {
            value.constant = found.constant;
        }
    }
    return graph;
}

Extract extract(const Graph& model, const std::vector<std::string>& patterns,
                const Tensors& inputs) {
    Extract part{{.domains = model.domains, .nodes = named_nodes(model, patterns)}};
    part.graph.opset = part.graph.nodes.front().opset;
    const Border border = border_of(model, part.graph.nodes);
    std::vector<ValueId> crossing = border.read;
    crossing.insert(crossing.end(), border.written.begin(), border.written.end());

    Session session(with_outputs(model, crossing), {}, inputs);
    session.plan().run();
    const Tensors found = session.plan().outputs();
    std::map<std::string, int> taken;  // MXNet's names may repeat
    for (const Value& value : model.values) {
        const int earlier = taken[value.name]++;
        part.graph.add_value(earlier == 0 ? value.name : fmt::format("{}~{}", value.name, earlier));
    }
    for (size_t i = 0; i < crossing.size(); ++i) {
        Value& value = part.graph.values[crossing[i]];
        const Tensor& elements = found[i].tensor;
        require(elements.exists(), "'{}' is not a tensor; name the nodes on both sides of it",
                value.name);
        value.type = elements.type();
        if (i >= border.read.size()) {
            part.graph.outputs.push_back({value.name, crossing[i]});
        } else if (session.plan().graph().is_constant(session.plan().graph().outputs[i].value)) {
            value.constant = elements;
        } else {
            std::vector<Dimension> shape;
            std::ranges::transform(elements.shape(), std::back_inserter(shape),
                                   [](int64_t size) { return Dimension{size}; });
            part.graph.inputs.push_back({crossing[i], value.type.dtype, shape});
            part.inputs.push_back({value.name, elements});
        }
    }
    freeze_deciding_inputs(part);
    return part;
}

}  // namespace opscope::engine

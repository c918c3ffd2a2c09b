#include "engine/generation/draft.h"

#include <algorithm>

#include "engine/generation/language_model.h"
#include "engine/graph/node_options.h"
#include "engine/passes/trace.h"

namespace opscope::engine {

Draft::Draft(Graph whole)
    : graph(std::move(whole)), sources_(static_cast<int>(source_nodes(graph).size())) {}

ValueId Draft::add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                   AttributeMap attributes, ValueId output) {
    output = output == kAbsent ? graph.add_value(name) : output;
    graph.nodes.push_back({.op = op,
                           .name = name,
                           .inputs = std::move(inputs),
                           .outputs = {output},
                           .attributes = {std::move(attributes)},
                           .sources = {sources_++}});
    return output;
}

ValueId Draft::list(const Shape& values) {
    return graph.add_constant("sizes", Tensor::list(values));
}

ValueId Draft::integer(int64_t value) {
    return graph.add_constant("size", Tensor::list({value}).reshaped({}));
}

ValueId Draft::input(const std::string& name) {
    if (const GraphInput* known = find_input(graph, name)) {
        return known->value;
    }
    graph.inputs.push_back({graph.add_value(name), DType::I64});
    return graph.inputs.back().value;
}

ValueId Draft::cache(const std::string& past) {
    const auto [entry, is_new] = caches_.try_emplace(past);
    if (is_new) {
        entry->second = graph.add_value(past + ":cache");
        graph.values[entry->second].open = true;
    }
    return entry->second;
}

NodeCopier::NodeCopier(const Graph& from, Graph& to, std::string suffix, int first_source)
    : from_(&from),
      to_(&to),
      suffix_(std::move(suffix)),
      first_source_(first_source),
      ids_(from.values.size(), kAbsent) {}

ValueId NodeCopier::value(ValueId id) {
    if (id != kAbsent && ids_[id] == kAbsent) {
        ids_[id] = static_cast<ValueId>(to_->values.size());
        Value& copy = to_->values.emplace_back(from_->values[id]);
        copy.name += copy.constant.exists() ? "" : suffix_;
    }
    return id == kAbsent ? id : ids_[id];
}

// NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
Node NodeCopier::node(Node original) {
    const auto copy_all = [&](std::vector<ValueId>& ids) {
        std::ranges::transform(ids, ids.begin(), [&](ValueId id) { return value(id); });
    };
    copy_all(original.inputs);
    copy_all(original.outputs);
    for (int& source : original.sources) {
        source += first_source_;
    }
    for (auto& [name, attribute] : original.attributes.values) {
        if (auto* pointer = std::get_if<BodyPointer>(&attribute)) {
            Body body = **pointer;
            for (Node& inner : body.nodes) {
                inner = node(std::move(inner));
            }
            copy_all(body.inputs);
            copy_all(body.outputs);
            copy_all(body.captured);
            *pointer = std::make_shared<const Body>(std::move(body));
        }
    }
    return original;
}

std::vector<Value> traced_values(Graph graph, const std::vector<ValueId>& wanted,
                                 const Tensors& inputs) {
    graph.outputs.clear();
    for (const ValueId id : wanted) {
        graph.outputs.push_back({graph.values[id].name, id});
    }
    DerivedConstants derived;
    trace(graph, {.backend = BackendKind::OpenBlas}, inputs_by_name(graph, inputs), derived,
          [&](ValueId id) -> Tensor {
              reject(
                  "a shape or a branch depends on the elements of '{}', so no one plan serves "
                  "every token",
                  graph.values[id].name);
          });
    std::vector<Value> values;
    for (const GraphOutput& output : graph.outputs) {
        require(output.role == GraphOutput::Role::Whole && output.value != kAbsent,
                "'{}' is not a tensor", output.name);
        values.push_back(graph.values[output.value]);
    }
    return values;
}

Tensors inputs_by_name(const Graph& graph, const Tensors& tensors) {
    Tensors inputs;
    for (const GraphInput& input : graph.inputs) {
        const std::string& name = graph.values[input.value].name;
        const Tensor* tensor = find_tensor(tensors, name);
        require(tensor != nullptr, "generation has nothing to give its input '{}'", name);
        inputs.push_back({name, *tensor});
    }
    return inputs;
}

}  // namespace opscope::engine

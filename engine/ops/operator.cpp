#include "engine/ops/operator.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

const std::map<std::string_view, const Operator*>& table() {
    static const auto rows = [] {
        std::map<std::string_view, const Operator*> by_name;
        for (const auto family :
             {activation_operators(), constant_operators(), elementwise_operators(),
              gather_operators(), movement_operators(), normalization_operators(),
              product_operators(), quantized_operators(), reduction_operators(), view_operators(),
              window_operators()}) {
            for (const Operator& row : family) {
                by_name[row.name] = &row;
            }
        }
        return by_name;
    }();
    return rows;
}

void check_signature(const Node& node, const Operator& row) {
    const auto count = std::ssize(node.inputs);
    require(count >= row.min_inputs, "has {} inputs, and needs {}", count, row.min_inputs);
    require(count <= row.max_inputs, "has {} inputs, and takes at most {}", count, row.max_inputs);
    require(!node.outputs.empty() && node.outputs[0] != kAbsent, "has no output");
    const std::vector<std::string> accepted = split(row.attributes, " ");
    for (const auto& [name, value] : node.attributes.values) {
        require(row.internal || std::ranges::count(accepted, name) > 0,
                "attribute '{}' is not supported", name);
    }
}

}  // namespace

const TensorType& Context::in(int input) const {
    require(has(input), "input {} is missing", input);
    return graph_->type(node_->inputs[input]);
}

Tensor Context::constant(int input) const {
    return has(input) ? graph_->values[node_->inputs[input]].constant : Tensor();
}

const Tensor& Context::known(int input) const {
    require(has(input), "input {} is missing", input);
    Value& value = graph_->values[node_->inputs[input]];
    if (value.constant.exists()) {
        return value.constant;
    }
    require(value.fed.exists(),
            "takes a shape from '{}', which is computed from the data; such shapes are not "
            "supported",
            value.name);
    value.shapes_plan = true;
    return value.fed;
}

std::optional<Shape> Context::integers(std::string_view attribute, int input) const {
    if (attributes().has(attribute)) {
        return attributes().get<Shape>(attribute);
    }
    return has(input) ? std::optional(known(input).to_integers()) : std::nullopt;
}

void Context::expect_dtype(DType dtype, int first) const {
    for (int i = first; i < input_count(); ++i) {
        if (has(i) && in(i).dtype != dtype) {
            reject("input {} is {}, and only {} is supported there", i, name_of(in(i).dtype),
                   name_of(dtype));
        }
    }
}

const Operator* find_operator(std::string_view name) {
    const auto found = table().find(name);
    return found == table().end() ? nullptr : found->second;
}

const Operator& operator_of(const Node& node) {
    return *table().at(node.op);
}

std::vector<std::string> operator_names() {
    std::vector<std::string> names;
    for (const auto& [name, row] : table()) {
        if (!row->internal) {
            names.emplace_back(name);
        }
    }
    return names;
}

void infer_node(Graph& graph, const Node& node, const Options& options) try {
    const Operator& row = operator_of(node);
    check_signature(node, row);
    const Types types = row.infer(Context(graph, node, options));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) {
            require(i < types.size(), "output {} is not supported", i);
            element_count(types[i].shape);
            graph.values[node.outputs[i]].type = types[i];
        }
    }
} catch (const InputError& error) {
    reject("{}: {}", node.label(), error.what());
}

Kernel prepare_node(Graph& graph, const Node& node, const Options& options) try {
    if (std::ranges::all_of(node.outputs, [&](ValueId id) {
            return id == kAbsent || graph.type(id).count() == 0;
        })) {
        return {.implementation = "empty", .run = [](const Buffers&) {}};
    }
    return operator_of(node).prepare(Context(graph, node, options));
} catch (const InputError& error) {
    reject("{}: {}", node.label(), error.what());
} catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: cannot be prepared: {}", node.label(), error.what()));
}

double touched_bytes(const Context& context) {
    double bytes = 0;
    for (int i = 0; i < context.input_count(); ++i) {
        bytes += context.has(i) ? static_cast<double>(context.in(i).bytes()) : 0;
    }
    for (int i = 0; i < std::ssize(context.node().outputs); ++i) {
        bytes += context.has_output(i) ? static_cast<double>(context.out(i).bytes()) : 0;
    }
    return bytes;
}

Cost cost_of_moving(const Context& context) {
    return {0, 2 * static_cast<double>(context.out().bytes())};
}

std::vector<bool> axis_set(const Shape& axes, int64_t rank) {
    std::vector<bool> named(rank);
    for (const int64_t axis : axes) {
        const int position = normalize_axis(axis, rank);
        require(!named[position], "axis {} is named twice", axis);
        named[position] = true;
    }
    return named;
}

}  // namespace opscope::engine

#include "engine/ops/operator.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "engine/ops/decoding/decoding.h"
#include "engine/ops/expansion.h"
#include "engine/ops/families.h"
#include "engine/ops/gradients/rule.h"
#include "engine/ops/joined.h"
#include "engine/ops/mxnet/operators.h"
#include "engine/ops/quantized/row_scaled.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

const std::map<std::string_view, Operator>& table() {
    static const auto rows = [] {
        std::map<std::string_view, Operator> by_name;
        std::vector<std::span<const Operator>> families = mxnet_operators();
        families.insert(families.end(), {activation_operators(),
                                         attention_operators(),
                                         backward_element_operators(),
                                         backward_layer_operators(),
                                         backward_recurrent_operators(),
                                         cast_operators(),
                                         classical_operators(),
                                         constant_operators(),
                                         control_operators(),
                                         convolution_operators(),
                                         decoding_operators(),
                                         detection_operators(),
                                         einsum_operators(),
                                         elementwise_operators(),
                                         expert_operators(),
                                         gather_operators(),
                                         gguf_operators(),
                                         integer_operators(),
                                         joined_operators(),
                                         linear_attention_operators(),
                                         loss_operators(),
                                         math_operators(),
                                         microsoft_few_bit_operators(),
                                         microsoft_fused_operators(),
                                         microsoft_quantized_operators(),
                                         microsoft_transformer_operators(),
                                         movement_operators(),
                                         normalization_operators(),
                                         optimizer_operators(),
                                         ordering_operators(),
                                         packing_operators(),
                                         row_scaled_operators(),
                                         pooling_operators(),
                                         product_operators(),
                                         quantization_operators(),
                                         quantized_operators(),
                                         random_operators(),
                                         rearranging_operators(),
                                         recurrent_operators(),
                                         reduction_operators(),
                                         resize_operators(),
                                         sampling_operators(),
                                         selection_operators(),
                                         sequence_operators(),
                                         signal_operators(),
                                         string_operators(),
                                         update_operators(),
                                         view_operators()});
        for (const auto family : families) {
            for (const Operator& row : family) {
                by_name[row.name] = row;
            }
        }
        for (const auto family : {arithmetic_rules(), layer_rules(), movement_rules(),
                                  normalization_rules(), reduction_rules()}) {
            for (const Rule& rule : family) {
                by_name.at(rule.name).gradient = rule.gradient;
                by_name.at(rule.name).in_training = rule.in_training;
            }
        }
        return by_name;
    }();
    return rows;
}

const Tensor& elements_of(const Graph& graph, ValueId id) {
    const Value& value = graph.values[id];
    for (const Tensor* elements : {&value.constant, &value.fed, &value.computed}) {
        if (elements->exists()) {
            return *elements;
        }
    }
    throw ElementsNeeded(id);
}

}  // namespace

const Tensor& known_elements(Graph& graph, ValueId id) {
    graph.values[id].shapes_plan = !graph.is_constant(id);
    return elements_of(graph, id);
}

const TensorType& Context::in(int input) const {
    require(has(input), "input {} is missing", input);
    return graph_->type(node_->inputs[input]);
}

Tensor Context::constant(int input) const {
    return has(input) ? graph_->values[node_->inputs[input]].constant : Tensor();
}

const Tensor& Context::known(int input) const {
    require(has(input), "input {} is missing", input);
    return known_elements(*graph_, node_->inputs[input]);
}

const Tensor& Context::sample(int input) const {
    require(has(input), "input {} is missing", input);
    return elements_of(*graph_, node_->inputs[input]);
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
    return found == table().end() ? nullptr : &found->second;
}

const Operator& operator_of(const Node& node) {
    return table().at(node.op);
}

std::vector<const Operator*> all_operators() {
    std::vector<const Operator*> rows;
    for (const auto& [name, row] : table()) {
        rows.push_back(&row);
    }
    return rows;
}

std::vector<const Operator*> public_operators() {
    std::vector<const Operator*> rows = all_operators();
    std::erase_if(rows, [](const Operator* row) { return row->internal; });
    return rows;
}

void check_signature(const Operator& row, size_t input_count, const Attributes& attributes) {
    require(std::cmp_greater_equal(input_count, row.min_inputs), "has {} inputs, and needs {}",
            input_count, row.min_inputs);
    require(std::cmp_less_equal(input_count, row.max_inputs), "has {} inputs, and takes at most {}",
            input_count, row.max_inputs);
    const std::vector<std::string> accepted = split(row.attributes, " ");
    for (const auto& [name, value] : attributes.values) {
        require(row.internal || std::ranges::count(accepted, name) > 0,
                "attribute '{}' is not supported", name);
    }
}

AttributeMap Expansion::some(std::string_view names) const {
    AttributeMap found;
    for (const std::string& name : split(names, " ")) {
        if (attributes().has(name)) {
            found[name] = attributes().values.at(name);
        }
    }
    return found;
}

void infer_node(Graph& graph, const Node& node, const Options& options) {
    const Types types = operator_of(node).infer(Context(graph, node, options));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) {
            require(i < types.size(), "has no output {}", i);
            element_count(types[i].shape);
            graph.values[node.outputs[i]].type = {types[i].dtype, types[i].shape};
        }
    }
}

Kernel prepare_node(Graph& graph, const Node& node, const Options& options,
                    DerivedConstants* derived) try {
    if (!operator_of(node).samples && std::ranges::all_of(node.outputs, [&](ValueId id) {
            return id == kAbsent || graph.type(id).count() == 0;
        })) {
        return {.implementation = "empty", .run = [](const Buffers&) {}};
    }
    return operator_of(node).prepare(Context(graph, node, options, derived));
} catch (const InputError& error) {
    throw NodeError(node, error);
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

Extent extent_around(const TensorType& type, int axis) {
    Extent extent{.length = type.shape[axis]};
    int64_t* side = &extent.outer;
    for (const int next : type.memory_order()) {
        if (next == axis) {
            side = &extent.inner;
        } else {
            *side *= type.shape[next];
        }
    }
    return extent;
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

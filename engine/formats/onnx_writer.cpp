#include <algorithm>

#include "engine/formats/onnx.h"
#include "engine/formats/onnx_tensor.h"

namespace opscope::engine {
namespace {

using Domains = std::map<std::string, int64_t>;

// NOLINTBEGIN(misc-no-recursion): readers bound the depth of subgraphs
void fill_node(onnx::Node& message, const Graph& graph, const Node& node, Domains& domains);

struct AttributeWriter {
    onnx::Attribute* message;
    const Graph* graph;
    Domains* domains;

    void operator()(int64_t value) const {
        message->set_kind(onnx::Attribute::INTEGER);
        message->set_integer(value);
    }
    void operator()(float value) const {
        message->set_kind(onnx::Attribute::FLOAT);
        message->set_number(value);
    }
    void operator()(const std::string& value) const {
        message->set_kind(onnx::Attribute::TEXT);
        message->set_text(value);
    }
    void operator()(const Shape& values) const {
        message->set_kind(onnx::Attribute::INTEGERS);
        message->mutable_integers()->Add(values.begin(), values.end());
    }
    void operator()(const std::vector<float>& values) const {
        message->set_kind(onnx::Attribute::FLOATS);
        message->mutable_numbers()->Add(values.begin(), values.end());
    }
    void operator()(const std::vector<std::string>& values) const {
        message->set_kind(onnx::Attribute::TEXTS);
        for (const std::string& value : values) {
            message->add_texts(value);
        }
    }
    // Its weights are written with those of the outermost graph.
    void operator()(const BodyPointer& body) const {
        message->set_kind(onnx::Attribute::GRAPH);
        onnx::Graph& target = *message->mutable_graph();
        target.set_name(message->name());
        for (const ValueId id : body->inputs) {
            target.add_inputs()->set_name(graph->values[id].name);
        }
        for (const Node& node : body->nodes) {
            fill_node(*target.add_nodes(), *graph, node, *domains);
        }
        for (const ValueId id : body->outputs) {
            target.add_outputs()->set_name(graph->values[id].name);
        }
    }
    void operator()(const Tensor& tensor) const {
        message->set_kind(onnx::Attribute::TENSOR);
        fill_message(*message->mutable_tensor(), tensor);
    }
};

void fill_node(onnx::Node& message, const Graph& graph, const Node& node, Domains& domains) {
    const auto name_of = [&](ValueId id) { return id == kAbsent ? "" : graph.values[id].name; };
    const size_t dot = node.op.rfind('.');
    message.set_op(node.op.substr(dot + 1));
    if (dot != std::string::npos) {
        message.set_domain(domains.emplace(node.op.substr(0, dot), 1).first->first);
    }
    message.set_name(node.name);
    for (const ValueId input : node.inputs) {
        message.add_inputs(name_of(input));
    }
    for (const ValueId output : node.outputs) {
        message.add_outputs(name_of(output));
    }
    for (const auto& [name, value] : node.attributes.values) {
        onnx::Attribute* attribute = message.add_attributes();
        attribute->set_name(name);
        std::visit(AttributeWriter{attribute, &graph, &domains}, value);
    }
}
// NOLINTEND(misc-no-recursion)

void fill_info(onnx::ValueInfo& message, const std::string& name, DType dtype,
               const std::optional<std::vector<Dimension>>& shape) {
    message.set_name(name);
    auto& type = *message.mutable_type()->mutable_tensor();
    type.set_element_type(static_cast<int>(dtype));
    if (!shape) {
        return;
    }
    auto& dims = *type.mutable_shape();
    for (const Dimension& axis : *shape) {
        auto& dim = *dims.add_dims();
        if (axis.size) {
            dim.set_size(*axis.size);
        } else if (!axis.name.empty()) {
            dim.set_name(axis.name);
        }
    }
}

// From opset 23 on, each of these brought element types.
int ir_version_for(int64_t opset) {
    return 10 + std::ranges::count_if(std::array{23, 24, 25, 28},
                                      [=](int first) { return opset >= first; });
}

void fill_content(onnx::Model& model, const Graph& graph) {
    model.add_operator_sets()->set_version(graph.opset);
    onnx::Graph& target = *model.mutable_graph();
    Domains domains = graph.domains;
    for (const Node& node : graph.nodes) {
        fill_node(*target.add_nodes(), graph, node, domains);
    }
    // An output's name may differ from its value's, as behind a function's call.
    for (const GraphOutput& output : graph.outputs) {
        if (const std::string& name = graph.values[output.value].name; name != output.name) {
            onnx::Node& copy = *target.add_nodes();
            copy.set_op("Identity");
            copy.add_inputs(name);
            copy.add_outputs(output.name);
        }
    }
    for (const auto& [domain, version] : domains) {
        onnx::OperatorSet& set = *model.add_operator_sets();
        set.set_domain(domain);
        set.set_version(version);
    }
    for (const Value& value : graph.values) {
        if (value.constant.exists()) {
            onnx::Tensor& initializer = *target.add_initializers();
            initializer.set_name(value.name);
            fill_message(initializer, value.constant);
        }
    }
}

std::string serialized(const onnx::Model& model, const std::string& name) {
    std::string bytes;
    require(model.SerializeToString(&bytes), "{} is over ONNX's limit of 2 GiB", name);
    return bytes;
}

}  // namespace

std::string encode_onnx(const Graph& graph, const std::string& name) {
    onnx::Model model;
    model.set_ir_version(ir_version_for(graph.opset));
    model.set_producer("opscope");
    onnx::Graph& target = *model.mutable_graph();
    target.set_name(name);
    fill_content(model, graph);
    for (const GraphInput& input : graph.inputs) {
        fill_info(*target.add_inputs(), graph.values[input.value].name, input.dtype, input.shape);
    }
    for (const GraphOutput& output : graph.outputs) {
        const TensorType& type = graph.type(output.value);
        fill_info(*target.add_outputs(), output.name, type.dtype,
                  std::vector<Dimension>(type.shape.size()));
    }
    return serialized(model, name);
}

std::string encode_onnx_like(const Graph& graph, const fs::path& original) {
    constexpr int64_t kIrOfOpset13 = 7;
    onnx::Model model;
    std::ifstream file = open_for_reading(original);
    require(model.ParseFromIstream(&file), "{}: is not an ONNX model", original.string());
    model.set_ir_version(std::max(model.ir_version(), kIrOfOpset13));
    model.clear_operator_sets();
    model.clear_functions();  // which the reader has inlined
    onnx::Graph& target = *model.mutable_graph();
    target.clear_nodes();
    target.clear_initializers();
    target.clear_sparse_initializers();
    // Old files list their weights among the inputs.
    auto& inputs = *target.mutable_inputs();
    const auto is_weight = [&](const onnx::ValueInfo& info) {
        return std::ranges::none_of(graph.inputs, [&](const GraphInput& input) {
            return graph.values[input.value].name == info.name();
        });
    };
    inputs.erase(std::ranges::remove_if(inputs, is_weight).begin(), inputs.end());
    fill_content(model, graph);
    const auto declared = std::exchange(*target.mutable_outputs(), {});
    for (const GraphOutput& output : graph.outputs) {
        const auto found = std::ranges::find(declared, output.name, &onnx::ValueInfo::name);
        *target.add_outputs() = found == declared.end() ? onnx::ValueInfo() : *found;
        target.mutable_outputs()->rbegin()->set_name(output.name);
    }
    return serialized(model, original.string());
}

}  // namespace opscope::engine

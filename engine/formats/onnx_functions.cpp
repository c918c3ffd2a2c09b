#include "engine/formats/onnx_functions.h"

#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::Node>;
using Arguments = std::map<std::string, const onnx::Attribute*>;

// NOLINTNEXTLINE(misc-no-recursion): the parser has already bounded the depth
void substitute(Nodes& nodes, const Arguments& arguments) {
    for (onnx::Node& node : nodes) {
        google::protobuf::RepeatedPtrField<onnx::Attribute> written;
        written.Swap(node.mutable_attributes());
        for (onnx::Attribute& attribute : written) {
            if (attribute.has_graph()) {
                substitute(*attribute.mutable_graph()->mutable_nodes(), arguments);
            }
            if (attribute.reference().empty()) {
                *node.add_attributes() = std::move(attribute);
            } else if (arguments.contains(attribute.reference())) {
                (*node.add_attributes() = *arguments.at(attribute.reference()))
                    .set_name(attribute.name());
            }
        }
    }
}

}  // namespace

bool is_default_domain(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
}

std::string qualified_op(const onnx::Node& node) {
    return is_default_domain(node.domain()) ? node.op() : node.domain() + "." + node.op();
}

bool has_operator(const onnx::Node& node) {
    const Operator* row = find_operator(qualified_op(node));
    return row != nullptr && !row->internal;
}

Functions::Functions(const onnx::Model& model) {
    for (const onnx::Function& function : model.functions()) {
        by_name_[{function.domain(), function.name(), function.overload()}] = &function;
    }
}

const onnx::Function* Functions::find(const onnx::Node& call) const {
    const auto found = by_name_.find({call.domain(), call.op(), call.overload()});
    return found == by_name_.end() ? nullptr : found->second;
}

Nodes instantiate(const onnx::Function& function, const onnx::Node& call) {
    Arguments arguments;
    for (const auto* attributes : {&function.defaults(), &call.attributes()}) {
        for (const onnx::Attribute& attribute : *attributes) {
            arguments[attribute.name()] = &attribute;
        }
    }
    Nodes nodes = function.nodes();
    substitute(nodes, arguments);
    return nodes;
}

}  // namespace opscope::engine

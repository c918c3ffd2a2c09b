#include "engine/convert/opset.h"

#include <algorithm>
#include <array>

namespace opscope::engine {
namespace {

// An attribute that became an input in the opset `since`.
struct Move {
    std::string_view op;
    int since = 0;
    std::string_view attribute;
    size_t input = 0;
};

constexpr auto kMoves = std::to_array<Move>({
    {"Clip", 11, "min", 1},
    {"Clip", 11, "max", 2},
    {"Dropout", 12, "ratio", 1},
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},
    {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},
    {"TopK", 10, "k", 1},
    {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1},
});

Tensor attribute_tensor(const Attribute& attribute) {
    if (const auto* number = std::get_if<float>(&attribute)) {
        return Tensor::scalar(*number);
    }
    if (const auto* numbers = std::get_if<std::vector<float>>(&attribute)) {
        return Tensor::floats({std::ssize(*numbers)}, *numbers);
    }
    if (const auto* integer = std::get_if<int64_t>(&attribute)) {
        return Tensor::list({*integer});
    }
    require(std::holds_alternative<Shape>(attribute), "an attribute has the wrong type");
    return Tensor::list(std::get<Shape>(attribute));
}

// NOLINTBEGIN(misc-no-recursion): readers bound the depth of subgraphs
class OpsetRaiser {
public:
    OpsetRaiser(Graph& graph, std::span<const SourceNode> sources)
        : graph_(&graph), sources_(sources) {}

    std::vector<Node> raised(const std::vector<Node>& nodes) {
        std::vector<Node> result;
        for (Node node : nodes) {
            for (auto& [name, attribute] : node.attributes.values) {
                if (auto* pointer = std::get_if<BodyPointer>(&attribute)) {
                    auto body = std::make_shared<Body>(**pointer);
                    body->nodes = raised(body->nodes);
                    *pointer = std::move(body);
                }
            }
            raise(std::move(node), result);
        }
        return result;
    }

private:
    void raise(Node node, std::vector<Node>& result) {
        if (node.opset >= kLeastWrittenOpset) {
            return result.push_back(std::move(node));
        }
        const int opset = std::exchange(node.opset, kLeastWrittenOpset);
        const std::string stem = fmt::format("opset13_{}", node.sources.front());
        require(opset >= 7 && (node.op != "Scan" || opset >= 9) &&
                    node.attributes.integer("spatial", 1) == 1,
                "{} is in a form of opset {} that later ones lack; export the model again",
                node.label(), opset);
        node.attributes.values.erase("spatial");
        for (const Move& move : kMoves) {
            const auto found = node.attributes.values.find(move.attribute);
            if (node.op == move.op && opset < move.since && found != node.attributes.values.end()) {
                node.inputs.resize(std::max(node.inputs.size(), move.input + 1), kAbsent);
                node.inputs[move.input] = constant(fmt::format("{}_{}", stem, move.attribute),
                                                   attribute_tensor(found->second), result);
                node.attributes.values.erase(found);
            }
        }
        if (node.op == "Scatter") {
            node.op = "ScatterElements";
        } else if (node.op == "Upsample" || (node.op == "Resize" && opset < 11)) {
            node.op = "Resize";
            node.inputs = {node.input(0), kAbsent, node.input(1)};
            node.attributes.values["coordinate_transformation_mode"] = std::string("asymmetric");
            node.attributes.values["nearest_mode"] = std::string("floor");
        } else if (node.op == "Resize" && node.input(3) != kAbsent) {
            node.inputs[2] = kAbsent;  // which had to be given, and empty
        } else if (node.op == "Softmax" || node.op == "LogSoftmax" || node.op == "Hardmax") {
            return add_along_last_axes(std::move(node), stem, result);
        }
        result.push_back(std::move(node));
    }

    // As a node, since a subgraph has no weights of its own here.
    ValueId constant(const std::string& name, const Tensor& tensor, std::vector<Node>& result) {
        result.push_back({.op = "Constant",
                          .outputs = {graph_->add_value(name)},
                          .attributes = {{{"value", tensor}}},
                          .opset = kLeastWrittenOpset});
        return result.back().outputs[0];
    }

    // These took all axes from `axis` on as one.
    void add_along_last_axes(Node node, const std::string& stem, std::vector<Node>& result) {
        const int64_t axis = node.attributes.integer("axis", 1);
        node.attributes.values["axis"] = int64_t{-1};
        if (axis == -1 || axis == std::ssize(sources_[node.sources.front()].shape) - 1) {
            return result.push_back(std::move(node));
        }
        const auto add = [&](const char* op, std::vector<ValueId> inputs, ValueId output,
                             AttributeMap attributes = {}) {
            result.push_back({op, "", std::move(inputs), {output}, {std::move(attributes)}});
            return output;
        };
        const ValueId shape = add("Shape", node.inputs, graph_->add_value(stem + "_shape"));
        node.inputs = {
            add("Flatten", node.inputs, graph_->add_value(stem + "_in"), {{"axis", axis}})};
        const ValueId flat = graph_->add_value(stem + "_out");
        const ValueId whole = std::exchange(node.outputs[0], flat);
        result.push_back(std::move(node));
        add("Reshape", {flat, shape}, whole);
    }

    Graph* graph_;
    std::span<const SourceNode> sources_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void raise_opset(Graph& graph, std::span<const SourceNode> sources) {
    if (graph.opset < kLeastWrittenOpset) {
        graph.nodes = OpsetRaiser(graph, sources).raised(graph.nodes);
        graph.opset = kLeastWrittenOpset;
    }
}

}  // namespace opscope::engine

#include <unordered_map>

#include "common/text.h"
#include "engine/formats/onnx.h"
#include "engine/formats/onnx_tensor.h"
#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

constexpr int kMaxNodes = 1'000'000;

constexpr int64_t kNewestOpset = 26;

bool is_default_domain(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
}

std::string qualified_op(const onnx::Node& node) {
    return is_default_domain(node.domain()) ? node.op() : node.domain() + "." + node.op();
}

// NOLINTNEXTLINE(misc-no-recursion): the parser has already bounded the depth
void count_missing(const onnx::Graph& graph, std::map<std::string, int>& missing) {
    for (const onnx::Node& node : graph.nodes()) {
        const Operator* row = find_operator(qualified_op(node));
        if (row == nullptr || row->internal) {
            ++missing[qualified_op(node)];
        }
        for (const onnx::Attribute& attribute : node.attributes()) {
            count_missing(attribute.graph(), missing);
        }
    }
}

void require_supported(const onnx::Graph& graph) {
    std::map<std::string, int> missing;
    count_missing(graph, missing);
    std::vector<std::string> entries;
    entries.reserve(missing.size());
    for (const auto& [op, count] : missing) {
        entries.push_back(fmt::format("{} ({} node{})", op, count, count == 1 ? "" : "s"));
    }
    require(entries.empty(),
            "uses operators that Opscope does not have: {}; `opscope info` lists those it has",
            join(entries, ", "));
}

int64_t default_opset(const onnx::Model& model) {
    for (const onnx::OperatorSet& set : model.operator_sets()) {
        if (is_default_domain(set.domain())) {
            require(set.version() <= kNewestOpset,
                    "uses opset {}; export it with opset {} or older", set.version(), kNewestOpset);
            return set.version();
        }
    }
    reject("names no opset, so it is truncated or very old; download or export it again");
}

class Reader {
public:
    explicit Reader(fs::path folder) : folder_(std::move(folder)) {}

    Graph read(onnx::Model& model) {
        onnx::Graph& source = *model.mutable_graph();
        require(source.nodes_size() <= kMaxNodes, "has {} nodes, over the limit of {}",
                source.nodes_size(), kMaxNodes);
        require_supported(source);
        graph_.opset = default_opset(model);
        for (onnx::Tensor& initializer : *source.mutable_initializers()) {
            Tensor tensor = take_tensor(initializer, folder_);
            Value& value = graph_.values[define(initializer.name())];
            value.type = tensor.type();
            value.constant = std::move(tensor);
        }
        for (const onnx::ValueInfo& input : source.inputs()) {
            if (!ids_.contains(input.name())) {  // old files list their weights as inputs too
                add_input(input);
            }
        }
        for (onnx::Node& node : *source.mutable_nodes()) {
            add_node(node);
        }
        require(source.outputs_size() > 0, "has no outputs");
        for (const onnx::ValueInfo& output : source.outputs()) {
            graph_.outputs.push_back({output.name(), lookup(output.name())});
        }
        return std::move(graph_);
    }

private:
    ValueId define(const std::string& name) {
        const ValueId id = graph_.add_value(name);
        require(ids_.emplace(name, id).second, "tensor '{}' is defined twice", name);
        return id;
    }

    [[nodiscard]] ValueId lookup(const std::string& name) const {
        const auto found = ids_.find(name);
        require(found != ids_.end(), "tensor '{}' is used before anything defines it", name);
        return found->second;
    }

    void add_input(const onnx::ValueInfo& info) try {
        require(info.type().has_tensor(), "only tensors are supported");
        const auto& type = info.type().tensor();
        GraphInput input{define(info.name()), dtype_from_onnx(type.element_type()), {}};
        if (type.has_shape()) {
            auto& shape = input.shape.emplace();
            for (const auto& axis : type.shape().dims()) {
                const bool fixed = axis.has_size() && axis.size() >= 0;
                shape.push_back({fixed ? std::optional(axis.size()) : std::nullopt, axis.name()});
            }
        }
        graph_.inputs.push_back(std::move(input));
    } catch (const InputError& error) {
        reject("input '{}': {}", info.name(), error.what());
    }

    Attribute attribute_value(onnx::Attribute& attribute) const {
        switch (attribute.kind()) {
            case onnx::Attribute::FLOAT: return attribute.number();
            case onnx::Attribute::INTEGER: return attribute.integer();
            case onnx::Attribute::TEXT: return attribute.text();
            case onnx::Attribute::TENSOR: return take_tensor(*attribute.mutable_tensor(), folder_);
            case onnx::Attribute::FLOATS:
                return std::vector(attribute.numbers().begin(), attribute.numbers().end());
            case onnx::Attribute::INTEGERS:
                return Shape(attribute.integers().begin(), attribute.integers().end());
            default: reject("attribute '{}' has a type that is not supported", attribute.name());
        }
    }

    void add_node(onnx::Node& source) {
        Node node{.op = qualified_op(source),
                  .name = source.name(),
                  .sources = {static_cast<int>(graph_.nodes.size())}};
        try {
            for (const std::string& name : source.inputs()) {
                node.inputs.push_back(name.empty() ? kAbsent : lookup(name));
            }
            for (const std::string& name : source.outputs()) {
                node.outputs.push_back(name.empty() ? kAbsent : define(name));
            }
            for (onnx::Attribute& attribute : *source.mutable_attributes()) {
                node.attributes.values[attribute.name()] = attribute_value(attribute);
            }
        } catch (const InputError& error) {
            reject("{}: {}", node.label(), error.what());
        }
        graph_.nodes.push_back(std::move(node));
    }

    fs::path folder_;
    Graph graph_;
    std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

Graph read_onnx(const fs::path& path) {
    const std::string kind = apparent_kind(path);
    require(kind.empty(), "{}: is not an ONNX model; it seems to be {}", path.string(), kind);
    std::ifstream file = open_for_reading(path);
    constexpr int kVersionTag = 0x08;  // every exporter writes the IR version first
    const bool begins_as_onnx = file.peek() == kVersionTag;
    onnx::Model model;
    if (!model.ParseFromIstream(&file) || !model.has_graph() || !model.has_ir_version()) {
        require(!begins_as_onnx, "{}: is truncated or damaged; download or export it again",
                path.string());
        reject("{}: is not an ONNX model; give an .onnx file or zoo:NAME", path.string());
    }
    try {
        return Reader(path.parent_path()).read(model);
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

}  // namespace opscope::engine

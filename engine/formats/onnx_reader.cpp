#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <functional>
#include <memory_resource>
#include <unordered_map>

#include "common/text.h"
#include "engine/formats/onnx.h"
#include "engine/formats/onnx_functions.h"
#include "engine/formats/onnx_order.h"
#include "engine/formats/onnx_survey.h"
#include "engine/formats/onnx_tensor.h"
#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

using OperatorSets = google::protobuf::RepeatedPtrField<onnx::OperatorSet>;
using Nodes = google::protobuf::RepeatedPtrField<onnx::Node>;

// NOLINTNEXTLINE(misc-no-recursion): the parser has already bounded the depth
void count_missing(const Nodes& nodes, const Functions& functions,
                   std::map<std::string, int>& missing) {
    for (const onnx::Node& node : nodes) {
        if (!has_operator(node) && functions.find(node) == nullptr) {
            ++missing[qualified_op(node)];
        }
        for (const onnx::Attribute& attribute : node.attributes()) {
            count_missing(attribute.graph().nodes(), functions, missing);
        }
    }
}

void require_supported(const onnx::Model& model, const Functions& functions) {
    std::map<std::string, int> missing;
    count_missing(model.graph().nodes(), functions, missing);
    for (const onnx::Function& function : model.functions()) {
        count_missing(function.nodes(), functions, missing);
    }
    std::vector<std::string> entries;
    entries.reserve(missing.size());
    for (const auto& [op, count] : missing) {
        entries.push_back(fmt::format("{} ({} node{})", op, count, count == 1 ? "" : "s"));
    }
    require(entries.empty(),
            "uses operators that Opscope does not have: {}; `opscope info` lists those it "
            "has, and the build runtime=onnxruntime may still record the model",
            join(entries, ", "));
}

int default_opset(const OperatorSets& sets, int fallback) {
    for (const onnx::OperatorSet& set : sets) {
        if (is_default_domain(set.domain())) {
            require(set.version() >= 1 && set.version() <= kNewestOpset,
                    "uses opset {}, and the built-in engine has those up to {}; export it with an "
                    "older one, or record it with the build runtime=onnxruntime",
                    set.version(), kNewestOpset);
            return static_cast<int>(set.version());
        }
    }
    return fallback;
}

// Files of IR version 1 do not say which field holds an attribute's value.
onnx::Attribute::Kind kind_of(const onnx::Attribute& attribute) {
    using Kinds = onnx::Attribute;
    for (const auto& [holds, kind] : {std::pair{attribute.kind() != 0, attribute.kind()},
                                      {attribute.has_number(), Kinds::FLOAT},
                                      {attribute.has_integer(), Kinds::INTEGER},
                                      {attribute.has_text(), Kinds::TEXT},
                                      {attribute.has_tensor(), Kinds::TENSOR},
                                      {attribute.has_graph(), Kinds::GRAPH},
                                      {attribute.numbers_size() > 0, Kinds::FLOATS},
                                      {attribute.texts_size() > 0, Kinds::TEXTS}}) {
        if (holds) {
            return kind;
        }
    }
    return Kinds::INTEGERS;
}

GraphInput declared_input(const onnx::ValueInfo& info) try {
    const bool optional = info.type().has_optional_of();
    const auto& present = optional ? info.type().optional_of().element() : info.type();
    const auto& item = present.has_sequence_of() ? present.sequence_of().element() : present;
    require(item.has_tensor(), "only tensors, sequences of them and optionals are supported");
    GraphInput input{.dtype = dtype_from_onnx(item.tensor().element_type()),
                     .sequence = present.has_sequence_of(),
                     .optional = optional};
    if (item.tensor().has_shape()) {
        auto& shape = input.shape.emplace();
        for (const auto& axis : item.tensor().shape().dims()) {
            const bool fixed = axis.has_size() && axis.size() >= 0;
            shape.push_back({fixed ? std::optional(axis.size()) : std::nullopt, axis.name()});
        }
    }
    return input;
} catch (const InputError& error) {
    reject("input '{}': {}", info.name(), error.what());
}

TensorType declared_type(const onnx::ValueInfo& info) {
    const auto& tensor = info.type().tensor();
    TensorType type{tensor.element_type() == 0 ? DType::F32
                                               : dtype_from_onnx(tensor.element_type())};
    for (const auto& axis : tensor.shape().dims()) {
        type.shape.push_back(std::max<int64_t>(axis.size(), 0));
    }
    return type;
}

// NOLINTBEGIN(misc-no-recursion): `enter` bounds the depth
class Reader {
public:
    Reader(const onnx::Model& model, fs::path path, bool for_others)
        : path_(std::move(path)), for_others_(for_others), functions_(model) {}

    Graph read(onnx::Model& model) {
        excusing([&] { graph_.opset = default_opset(model.operator_sets(), 1); });
        excusing([&] { require_supported(model, functions_); });
        require(model.operator_sets_size() > 0 || model.ir_version() < 3,
                "names no opset, so it is truncated; download or export it again");
        for (const onnx::OperatorSet& set : model.operator_sets()) {
            if (!is_default_domain(set.domain())) {
                graph_.domains[set.domain()] = set.version();
            }
        }
        onnx::Graph& source = *model.mutable_graph();
        scopes_.push_back({.opset = static_cast<int>(graph_.opset),
                           .ids = decltype(Scope::ids)(
                               source.nodes_size() + source.initializers_size(), &main_names_)});
        graph_.nodes.reserve(source.nodes_size());
        // Tracing adds a value of its own for each result.
        graph_.values.reserve(2 * source.nodes_size() + source.initializers_size() +
                              source.inputs_size());
        add_initializers(source);
        for (const onnx::ValueInfo& info : source.inputs()) {
            if (!scopes_.back().ids.contains(info.name())) {  // old files list weights here too
                graph_.inputs.push_back(declared_input(info));
                graph_.inputs.back().value = define(info.name());
            }
        }
        add_nodes(*source.mutable_nodes(), graph_.nodes);
        require(source.outputs_size() > 0, "has no outputs");
        for (const onnx::ValueInfo& output : source.outputs()) {
            const auto& axes = output.type().tensor().shape().dims();
            graph_.outputs.push_back({.name = output.name(),
                                      .value = look_up(output.name()),
                                      .optional = output.type().has_optional_of(),
                                      .has_fixed_width = axes.size() > 1 && axes[1].size() > 0});
            require(graph_.outputs.back().value != kAbsent, "an output is left out");
        }
        return std::move(graph_);
    }

private:
    // The main graph, a subgraph, or one call of a function.
    struct Scope {
        int opset = 0;
        std::string prefix;    // for the names of what a call makes
        Body* body = nullptr;  // a subgraph's, which alone sees the names around it
        std::pmr::unordered_map<std::string, ValueId> ids;
    };

    // What another runtime can take is for that runtime to say.
    template <typename Work>
    void excusing(const Work& work) try {
        work();
    } catch (const InputError&) {
        if (!for_others_) {
            throw;
        }
        graph_.traceable = false;
    }

    void enter(Scope scope) {
        require_graph_depth(scopes_.size() + 1);
        scopes_.push_back(std::move(scope));
    }

    void bind(const std::string& name, ValueId id) {
        if (!scopes_.back().ids.emplace(name, id).second) {
            excusing([&] { reject("tensor '{}' is defined twice", name); });
        }
    }

    // Subgraphs may use each other's names, but calibration needs a name for each tensor.
    ValueId define(const std::string& name) {
        const std::string full = scopes_.back().prefix + name;
        int earlier = 0;
        if (scopes_.size() > 1) {
            earlier = inner_definitions_[full]++ + (scopes_[0].ids.contains(full) ? 1 : 0);
        } else if (const auto inner = inner_definitions_.find(full);
                   inner != inner_definitions_.end()) {
            earlier = inner->second;
        }
        const ValueId id =
            graph_.add_value(earlier == 0 ? full : fmt::format("{}~{}", full, earlier));
        bind(name, id);
        return id;
    }

    void capture(ValueId id, size_t first_scope) {
        for (const Scope& scope : std::span(scopes_).subspan(first_scope)) {
            if (scope.body != nullptr && id != kAbsent) {
                scope.body->captured.push_back(id);
            }
        }
    }

    ValueId look_up(const std::string& name) {
        for (size_t depth = scopes_.size() - 1; !name.empty(); --depth) {
            if (const auto found = scopes_[depth].ids.find(name);
                found != scopes_[depth].ids.end()) {
                capture(found->second, depth + 1);
                return found->second;
            }
            if (scopes_[depth].body == nullptr) {
                excusing([&] { reject("tensor '{}' is used, and nothing defines it", name); });
                return define(name);
            }
        }
        return kAbsent;
    }

    void add_initializers(onnx::Graph& source) {
        const auto add = [&](const std::string& name, const std::function<Tensor()>& take) {
            const ValueId id = define(name);
            excusing([&] { graph_.values[id].constant = take(); });
            graph_.values[id].type = graph_.values[id].constant.type();
            capture(id, 0);
        };
        for (onnx::Tensor& dense : *source.mutable_initializers()) {
            add(dense.name(), [&] { return take_tensor(dense, path_); });
        }
        for (onnx::SparseTensor& sparse : *source.mutable_sparse_initializers()) {
            add(sparse.values().name(), [&] { return take_sparse_tensor(sparse, path_); });
        }
    }

    BodyPointer read_body(onnx::Graph& source) {
        const auto body = std::make_shared<Body>();
        enter({scopes_.back().opset, scopes_.back().prefix, body.get()});
        add_initializers(source);
        for (const onnx::ValueInfo& info : source.inputs()) {
            if (!scopes_.back().ids.contains(info.name())) {
                body->inputs.push_back(define(info.name()));
            }
        }
        add_nodes(*source.mutable_nodes(), body->nodes);
        for (const onnx::ValueInfo& info : source.outputs()) {
            body->outputs.push_back(look_up(info.name()));
            require(body->outputs.back() != kAbsent, "an output is left out");
            excusing([&] { body->output_types.push_back(declared_type(info)); });
        }
        scopes_.pop_back();
        prune_nodes(body->nodes, body->outputs, graph_.values.size());
        std::ranges::sort(body->captured);
        body->captured.erase(std::ranges::unique(body->captured).begin(), body->captured.end());
        return body;
    }

    Attribute attribute_value(onnx::Attribute& attribute) {
        switch (kind_of(attribute)) {
            case onnx::Attribute::FLOAT: return attribute.number();
            case onnx::Attribute::INTEGER: return attribute.integer();
            case onnx::Attribute::TEXT: return attribute.text();
            case onnx::Attribute::TENSOR: return take_tensor(*attribute.mutable_tensor(), path_);
            case onnx::Attribute::SPARSE_TENSOR:
                return take_sparse_tensor(*attribute.mutable_sparse_tensor(), path_);
            case onnx::Attribute::FLOATS:
                return std::vector(attribute.numbers().begin(), attribute.numbers().end());
            case onnx::Attribute::TEXTS:
                return std::vector<std::string>(attribute.texts().begin(), attribute.texts().end());
            default: return Shape(attribute.integers().begin(), attribute.integers().end());
        }
    }

    // The function's nodes take the place of the call, under names that begin with the call's.
    void add_call(const onnx::Node& call, const onnx::Function& function, const Node& caller,
                  std::vector<Node>& nodes) {
        require(call.inputs_size() <= function.inputs_size() &&
                    call.outputs_size() <= function.outputs_size(),
                "has more inputs or outputs than its function");
        int opset = caller.opset;
        excusing([&] { opset = default_opset(function.operator_sets(), opset); });
        enter({opset, (call.name().empty() ? fmt::format("{}{}#{}", scopes_.back().prefix,
                                                         call.op(), caller.sources[0])
                                           : caller.name) +
                          "/"});
        for (int i = 0; i < function.inputs_size(); ++i) {
            bind(function.inputs(i), caller.input(i));
        }
        Nodes inner = instantiate(function, call);
        add_nodes(inner, nodes);
        std::vector<ValueId> results(call.outputs_size());
        for (int i = 0; i < call.outputs_size(); ++i) {
            results[i] = call.outputs(i).empty() ? kAbsent : look_up(function.outputs(i));
        }
        scopes_.pop_back();
        for (int i = 0; i < call.outputs_size(); ++i) {
            if (!call.outputs(i).empty()) {
                bind(call.outputs(i), results[i]);
            }
        }
    }

    void add_nodes(Nodes& sources, std::vector<Node>& nodes) {
        excusing([&] { sort_nodes(sources); });
        for (onnx::Node& source : sources) {
            require_node_count(node_count_ + 1);
            Node node{.op = qualified_op(source),
                      .name = source.name().empty() ? "" : scopes_.back().prefix + source.name(),
                      .sources = {node_count_++},
                      .shown_as = source.op(),
                      .opset = scopes_.back().opset};
            try {
                add_node(source, node, nodes);
            } catch (const NodeError&) {
                throw;
            } catch (const InputError& error) {
                throw NodeError(node, error);
            }
        }
    }

    void add_node(onnx::Node& source, Node& node, std::vector<Node>& nodes) {
        for (const std::string& name : source.inputs()) {
            node.inputs.push_back(look_up(name));
        }
        if (const onnx::Function* function = functions_.find(source)) {
            return add_call(source, *function, node, nodes);
        }
        for (onnx::Attribute& attribute : *source.mutable_attributes()) {
            AttributeMap& values = node.attributes.values;
            if (kind_of(attribute) == onnx::Attribute::GRAPH) {
                values[attribute.name()] = read_body(*attribute.mutable_graph());
            } else if (attribute.name() != "consumed_inputs") {  // a hint on memory, before opset 6
                excusing([&] { values[attribute.name()] = attribute_value(attribute); });
            }
        }
        for (const std::string& name : source.outputs()) {
            node.outputs.push_back(name.empty() ? kAbsent : define(name));
        }
        nodes.push_back(std::move(node));
    }

    fs::path path_;
    bool for_others_;
    Functions functions_;
    Graph graph_;
    // Freeing a large table's entries one by one would scatter all later blocks over the heap.
    std::pmr::monotonic_buffer_resource main_names_;
    std::vector<Scope> scopes_;
    std::unordered_map<std::string, int> inner_definitions_;  // by subgraphs and functions
    int node_count_ = 0;
};
// NOLINTEND(misc-no-recursion)

bool parse(std::istream& file, onnx::Model& model) {
    google::protobuf::io::IstreamInputStream bytes(&file);
    google::protobuf::io::CodedInputStream stream(&bytes);
    stream.SetRecursionLimit(8 * kMaxGraphDepth);  // a subgraph takes three levels
    return model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage() && file.eof();
}

}  // namespace

Graph read_onnx(const fs::path& path, bool for_others) {
    const std::string kind = apparent_kind(path);
    require(kind.empty(), "{}: is not an ONNX model; it seems to be {}", path.string(), kind);
    std::ifstream file = open_for_reading(path);
    constexpr int kVersionTag = 0x08;  // every exporter writes the IR version first
    const bool begins_as_onnx = file.peek() == kVersionTag;
    try {
        survey_onnx(path);
        onnx::Model model;
        if (!parse(file, model) || !model.has_graph() || !model.has_ir_version()) {
            require(!begins_as_onnx, "is truncated or damaged; download or export it again");
            reject("is not an ONNX model; give an .onnx file, an MXNet -symbol.json or zoo:NAME");
        }
        return Reader(model, path, for_others).read(model);
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

}  // namespace opscope::engine

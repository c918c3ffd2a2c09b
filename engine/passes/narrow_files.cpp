#include "engine/passes/narrow_files.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "engine/cpu/backend.h"

namespace opscope::engine {
namespace {

bool is_half(DType dtype) {
    return dtype == DType::F16 || dtype == DType::BF16;
}

bool is_product(const Node& node) {
    return node.op == "MatMul" || node.op == "Gemm" || node.op == "Conv";
}

// The values from which something discrete is decided, back to the last product. They round as the
// file says, or `x >= TopK(x)` could be false for the very element that TopK took.
std::set<ValueId> kept_rounded(const Graph& graph) {
    static const std::set<std::string> stepped{"Ceil", "Floor", "Round", "Sign"};
    std::set<ValueId> kept;
    const auto decides = [&](ValueId id) {
        return id != kAbsent && (kept.contains(id) || !is_float(graph.type(id).dtype));
    };
    for (const Node& node : graph.nodes | std::views::reverse) {
        if (stepped.contains(node.op) ||
            (!is_product(node) && std::ranges::any_of(node.outputs, decides))) {
            kept.insert(node.inputs.begin(), node.inputs.end());
        }
    }
    return kept;
}

class Widener {
public:
    Widener(Graph& graph, const Options& options)
        : graph_(&graph), options_(&options), kept_rounded_(kept_rounded(graph)) {}

    bool run() {
        for (Node& node : std::exchange(graph_->nodes, {})) {
            mark_product(node);
            for (ValueId& input : node.inputs) {
                input = unrounded_.contains(input) ? unrounded_[input] : input;
            }
            if (node.op == "Cast") {
                note_cast(node);
            }
            if (!move_wide(node)) {
                graph_->nodes.push_back(std::move(node));
            }
        }
        prune(*graph_);
        return has_marked_;
    }

private:
    [[nodiscard]] DType dtype_of(ValueId id) const { return graph_->type(id).dtype; }

    [[nodiscard]] bool is_native(const Node& node, ValueId id) const {
        return runs_natively(*graph_, options_->of(node.sources), dtype_of(id));
    }

    // A Cast to 16 bits that the file spells out is meant, and stays.
    void note_cast(const Node& cast) {
        const ValueId from = cast.inputs[0];
        const ValueId to = cast.outputs[0];
        if (dtype_of(from) == DType::F32 && is_native(cast, to) && !kept_rounded_.contains(to) &&
            (cast.conversion || !cast.type().starts_with("Cast"))) {
            wide_[to] = from;
        } else if (dtype_of(to) == DType::F32 && is_native(cast, from)) {
            if (cast.conversion) {
                stored_[to] = dtype_of(from);
            }
            if (wide_.contains(from)) {
                unrounded_[to] = wide_[from];
            }
        }
    }

    void mark_product(Node& node) {
        if (is_product(node) && node.op == node.type() && stored_.contains(node.inputs[0])) {
            node.attributes.values[kStoredAs] = code_of(stored_[node.inputs[0]]);
            has_marked_ = true;
        }
    }

    // What takes either width runs before its data is rounded, if any reader needs that.
    bool move_wide(Node& node) {
        static const std::set<std::string> movers{"BatchNormalization",
                                                  "Concat",
                                                  "Expand",
                                                  "Flatten",
                                                  "Identity",
                                                  "Reshape",
                                                  "Slice",
                                                  "Split",
                                                  "Squeeze",
                                                  "Transpose",
                                                  "Unsqueeze"};
        if (!movers.contains(node.op) || !is_native(node, node.inputs[0])) {
            return false;
        }
        const std::span data(node.inputs.data(), node.op == "Concat" ? node.inputs.size() : 1);
        if (!std::ranges::all_of(data, [&](ValueId id) { return wide_.contains(id); })) {
            return false;
        }
        std::ranges::transform(data, data.begin(), [&](ValueId id) { return wide_[id]; });
        std::vector<Node> roundings;
        for (ValueId& output : node.outputs) {
            if (output == kAbsent) {
                continue;
            }
            const Value narrow = graph_->values[output];
            wide_[output] = graph_->add_value(narrow.name, {DType::F32, narrow.type.shape});
            roundings.push_back({.op = "Cast",
                                 .name = node.name,
                                 .inputs = {wide_[output]},
                                 .outputs = {output},
                                 .attributes = {{{"to", code_of(narrow.type.dtype)}}},
                                 .sources = node.sources,
                                 .conversion = true});
            output = wide_[output];
        }
        graph_->nodes.push_back(std::move(node));
        std::ranges::move(roundings, std::back_inserter(graph_->nodes));
        return true;
    }

    Graph* graph_;
    const Options* options_;
    std::set<ValueId> kept_rounded_;
    std::map<ValueId, ValueId> wide_;       // what each 16-bit value was rounded from
    std::map<ValueId, ValueId> unrounded_;  // the same for those values, once widened again
    std::map<ValueId, DType> stored_;       // what an operator's input was widened from
    bool has_marked_ = false;
};

}  // namespace

bool runs_natively(const Graph& graph, const Options& options, DType stored) {
    return is_half(stored) && options.fusion && !graph.training &&
           options.backend != BackendKind::Cuda && backend_of(options.backend).has_type(stored);
}

bool keep_results_wide(Graph& graph, const Options& options) {
    const auto widens = [&](const Node& node) {
        return node.op == "Cast" && is_half(graph.type(node.inputs[0]).dtype);
    };
    return std::ranges::any_of(graph.nodes, widens) && Widener(graph, options).run();
}

DType precision_of(const Node& product, const Options& options) {
    const DType asked = options.of(product.sources).precision;
    return asked == DType::F32
               ? dtype_from_onnx(product.attributes.integer(kStoredAs, code_of(asked)))
               : asked;
}

}  // namespace opscope::engine

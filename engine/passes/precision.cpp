// precision=f16 and bf16: products and convolutions take 16-bit operands, and sum in f32.
#include <set>

#include "engine/core/conversion.h"
#include "engine/cpu/choice.h"
#include "engine/ops/fused.h"
#include "engine/ops/joined.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"
#include "engine/passes/narrow_files.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

class Narrower {
public:
    Narrower(Graph& graph, const Options& options, DerivedConstants& derived)
        : graph_(&graph), options_(&options), derived_(&derived), uses_(count_uses(graph)) {}

    void run() {
        static const std::set<std::string> products{kDense, "Gemm",     "MatMul",
                                                    "Conv", kFusedConv, kMatMulTransposed};
        for (Node& node : graph_->nodes) {
            const DType precision = precision_of(node, *options_);
            // The product of an AffineGrid makes coordinates, which 16 bits would move by pixels.
            if (precision != DType::F32 && products.contains(node.op) &&
                node.type() != "AffineGrid" &&
                graph_->type(node.inputs[kData]).dtype == DType::F32) {
                node.inputs[kData] = narrowed(node.inputs[kData], node, precision);
                node.inputs[kWeights] = narrowed(node.inputs[kWeights], node, precision);
                warn_if_emulated(options_->of(node.sources));
            }
            nodes_.push_back(std::move(node));
        }
        graph_->nodes = std::move(nodes_);
        prune(*graph_);
    }

private:
    void warn_if_emulated(const Options& options) {
        if (options.backend != BackendKind::Cuda &&
            !backend_of(options.backend).has_type(options.precision)) {
            graph_->warn(fmt::format(
                "precision={} is emulated in every matrix multiplication and convolution, since "
                "the back end has no kernels for that type on this processor: operands are rounded "
                "and then multiplied in f32, so the accuracy holds for real hardware and the time "
                "does not",
                name_of(options.precision)));
        }
    }

    // Readers of one tensor share one Cast node, which counts with the first of them.
    ValueId narrowed(ValueId id, const Node& reader, DType type) {
        const auto [entry, is_new] = narrowed_.try_emplace({id, type});
        const std::string name = fmt::format("{}:{}", graph_->values[id].name, name_of(type));
        if (is_new && graph_->is_constant(id)) {
            const Tensor wide = graph_->values[id].constant;
            const auto narrow = [&] { return std::vector{cast(wide, type)}; };
            entry->second = graph_->add_constant(
                name,
                derived_->get(reader, fmt::format("narrow {}", name_of(type)), {wide}, narrow)[0]);
        } else if (is_new) {
            entry->second = graph_->add_value(name, {type, graph_->type(id).shape});
            nodes_.push_back({.op = "Cast",
                              .name = reader.name,
                              .inputs = {id},
                              .outputs = {entry->second},
                              .attributes = {{{"to", code_of(type)}}},
                              .sources = reader.sources,
                              .conversion = true});
        }
        if (--uses_[id] == 0) {
            graph_->values[id].constant = {};
        }
        return entry->second;
    }

    Graph* graph_;
    const Options* options_;
    DerivedConstants* derived_;
    std::vector<int> uses_;
    std::vector<Node> nodes_;
    std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
};

bool writes_bf16(const Context& layer) {
    const Options& options = layer.options();
    const std::string& op = layer.node().op;
    if ((op != kDense && op != "Conv" && op != kFusedConv) || !options.fusion ||
        layer.in(kData).dtype != DType::BF16 || layer.out().count() == 0 ||
        !backend_of(options.backend).has_type(DType::BF16)) {
        return false;
    }
    return own::can_narrow(op == kDense ? own::method_for(product_of(layer), options)
                                        : own::method_for(layer_problem(layer), options));
}

// A layer whose result only layers on bf16 read rounds it itself.
void keep_bf16_between_layers(Graph& graph, const Options& options) {
    const std::vector<int> uses = count_uses(graph);
    std::vector<Node*> writers(uses.size());
    for (Node& node : graph.nodes) {
        writers[node.outputs[0]] = &node;
        const bool narrows = node.op == "Cast" && node.conversion &&
                             graph.type(node.outputs[0]).dtype == DType::BF16 &&
                             options.of(node.sources).fusion;
        Node* layer = narrows && uses[node.inputs[0]] == 1 ? writers[node.inputs[0]] : nullptr;
        if (layer != nullptr && writes_bf16(Context(graph, *layer, options))) {
            graph.values[node.outputs[0]].name = graph.values[layer->outputs[0]].name;
            layer->outputs = std::exchange(node.outputs, {});
        }
    }
    prune(graph);
}

}  // namespace

void narrow_products(Graph& graph, const Options& options, DerivedConstants& derived) {
    Narrower(graph, options, derived).run();
    keep_bf16_between_layers(graph, options);
}

}  // namespace opscope::engine

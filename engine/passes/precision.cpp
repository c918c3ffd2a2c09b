// precision=f16 and bf16: products and convolutions take 16-bit operands, and sum in f32.
#include <set>

#include "engine/core/conversion.h"
#include "engine/ops/fused.h"
#include "engine/ops/training/backward.h"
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
            // The product of an AffineGrid makes coordinates, which 16 bits would move by pixels.
            if (products.contains(node.op) && node.type() != "AffineGrid" &&
                graph_->type(node.inputs[kData]).dtype == DType::F32) {
                node.inputs[kData] = narrowed(node.inputs[kData], node);
                node.inputs[kWeights] = narrowed(node.inputs[kWeights], node);
            }
            nodes_.push_back(std::move(node));
        }
        graph_->nodes = std::move(nodes_);
        prune(*graph_);
        if (!narrowed_.empty() && options_->backend != BackendKind::Cuda &&
            !backend_of(options_->backend).has_type(options_->precision)) {
            graph_->warn(fmt::format(
                "precision={} is emulated in every product and convolution, since the back end has "
                "no such arithmetic on this processor: operands are rounded and then multiplied in "
                "f32, so the accuracy holds for real hardware and the time does not",
                name_of(options_->precision)));
        }
    }

private:
    // Readers of one tensor share one Cast node, which counts with the first of them.
    ValueId narrowed(ValueId id, const Node& reader) {
        const auto [entry, is_new] = narrowed_.try_emplace(id);
        const std::string name =
            fmt::format("{}:{}", graph_->values[id].name, name_of(options_->precision));
        if (is_new && graph_->is_constant(id)) {
            const Tensor wide = graph_->values[id].constant;
            const auto narrow = [&] { return std::vector{cast(wide, options_->precision)}; };
            entry->second =
                graph_->add_constant(name, derived_->get(reader, "narrow", {wide}, narrow)[0]);
        } else if (is_new) {
            entry->second = graph_->add_value(name, {options_->precision, graph_->type(id).shape});
            nodes_.push_back({.op = "Cast",
                              .name = reader.name,
                              .inputs = {id},
                              .outputs = {entry->second},
                              .attributes = {{{"to", code_of(options_->precision)}}},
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
    std::map<ValueId, ValueId> narrowed_;
};

}  // namespace

void narrow_products(Graph& graph, const Options& options, DerivedConstants& derived) {
    Narrower(graph, options, derived).run();
}

}  // namespace opscope::engine

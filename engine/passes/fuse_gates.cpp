// A dense layer times a tensor of its shape, as in SwiGLU and its kin.
#include <algorithm>

#include "engine/cpu/choice.h"
#include "engine/ops/decoding/decoding.h"
#include "engine/ops/fused.h"
#include "engine/ops/problems.h"
#include "engine/passes/decoding.h"

namespace opscope::engine {
namespace {

bool takes_gate(const Rewriter& rewriter, const Node& layer) {
    if ((layer.op != kDense && layer.op != kPackedDense) || layer.input(kResidual) != kAbsent ||
        epilogue_of(layer).activation.kind != Activation::Kind::None) {
        return false;
    }
    return layer.op == kPackedDense ||
           own::method_for(product_of(Context(rewriter.graph(), layer, rewriter.options()))) ==
               own::Method::Direct;
}

bool fuse_gate(Rewriter& rewriter, Node& last, int side) {
    const Graph& graph = rewriter.graph();
    const TensorType& type = graph.type(last.outputs[0]);
    Node* layer = rewriter.sole_producer(last.inputs[side]);
    const ValueId gate = last.inputs[1 - side];
    if (layer == nullptr || type.dtype != DType::F32 || type.count() == 0 ||
        graph.type(gate) != type || !takes_gate(rewriter, *layer)) {
        return false;
    }
    // The fused node follows the rules of both.
    std::vector<int> sources = layer->sources;
    sources.insert(sources.end(), last.sources.begin(), last.sources.end());
    Node fused = *layer;
    fused.inputs.resize(std::max<size_t>(fused.inputs.size(), kResidual + 1), kAbsent);
    fused.inputs[kResidual] = gate;
    fused.attributes.values[kGated] = int64_t{1};
    return uses_own_kernels(rewriter.options().of(sources)) &&
           rewriter.replace({layer, &last}, std::move(fused));
}

}  // namespace

void fuse_gates(Graph& graph, const Options& options, DerivedConstants& derived) {
    if (std::ranges::count(graph.nodes, "Mul", &Node::op) == 0) {
        return;
    }
    Rewriter rewriter(graph, options, derived);
    bool changed = false;
    for (Node& node : graph.nodes) {
        if (node.op == "Mul" && (fuse_gate(rewriter, node, 0) || fuse_gate(rewriter, node, 1))) {
            changed = true;
        }
    }
    if (changed) {
        prune(graph);
    }
}

}  // namespace opscope::engine

#include <algorithm>
#include <array>

#include "engine/passes/decoding.h"
#include "engine/passes/fusions.h"
#include "engine/passes/passes.h"

namespace opscope::engine {

void fuse(Graph& graph, const Options& options, DerivedConstants& derived) {
    constexpr std::array kRules{
        fuse_gelu,       fuse_hard_swish,       fuse_swish,      fuse_layer_norm,
        fuse_batch_norm, fuse_addition,         fuse_activation, fuse_requantization,
        fuse_attention,  fuse_attention_output, fuse_scaling};
    Rewriter rewriter(graph, options, derived);
    bool changed = false;
    for (Node& node : graph.nodes) {
        if (!options.of(node.sources).fusion) {
            continue;
        }
        // A fused node takes the place of its last part, and may fuse again from there.
        while (std::ranges::any_of(kRules, [&](auto rule) { return rule(rewriter, node); })) {
            changed = true;
        }
    }
    // Only now, since it would also take the middle of a LayerNormalization.
    for (Node& node : graph.nodes) {
        changed = fuse_rms_norm(rewriter, node) || fuse_rotation(rewriter, node) || changed;
    }
    if (changed) {
        prune(graph);
    }
    if (options.backend != BackendKind::Cuda) {
        fuse_levels(graph, options);
    }
}

}  // namespace opscope::engine

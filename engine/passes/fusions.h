// The fusion rules. Each looks back from the last node of its pattern, and says whether it fused.
#pragma once

#include "engine/passes/rewriter.h"

namespace opscope::engine {

// Functions that older exporters spell out in several nodes.
bool fuse_gelu(Rewriter& rewriter, Node& last);
bool fuse_hard_swish(Rewriter& rewriter, Node& last);
bool fuse_swish(Rewriter& rewriter, Node& last);
bool fuse_layer_norm(Rewriter& rewriter, Node& last);

// What can become part of the product or the convolution before it.
bool fuse_batch_norm(Rewriter& rewriter, Node& last);
bool fuse_addition(Rewriter& rewriter, Node& last);
bool fuse_activation(Rewriter& rewriter, Node& last);
bool fuse_scaling(Rewriter& rewriter, Node& last);
bool fuse_requantization(Rewriter& rewriter, Node& last);

// Only for the project's own kernels.
bool fuse_attention(Rewriter& rewriter, Node& last);
bool fuse_attention_output(Rewriter& rewriter, Node& last);

/// Not a rule, since the groups that it replaces overlap: does on levels what a quantized file
/// dequantizes for.
void fuse_levels(Graph& graph, const Options& options);

}  // namespace opscope::engine

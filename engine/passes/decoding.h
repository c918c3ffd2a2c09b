// The rewrites that language models add.
#pragma once

#include "engine/passes/rewriter.h"

namespace opscope::engine {

/// Replaces each attention that is spelled out over the past of a cache by one operator, which
/// reads and extends the cache in place. Throws if anything else reads such a past.
void attend_to_caches(Graph& graph);

/// Gives Dense nodes weights in blocks, where their options say `quant=int4` or `int8-weights`.
void quantize_weights(Graph& graph, const Options& options, DerivedConstants& derived);

/// A fusion rule, for the project's own kernels.
bool fuse_rms_norm(Rewriter& rewriter, Node& last);

}  // namespace opscope::engine

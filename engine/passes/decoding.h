// The rewrites that language models add.
#pragma once

#include "engine/passes/rewriter.h"

namespace opscope::engine {

/// Replaces each attention that is spelled out over the past of a cache by one operator, which
/// reads and extends the cache in place. Throws if anything else reads such a past.
void attend_to_caches(Graph& graph);

/// Gives Dense nodes weights in blocks, where their options say `quant=int4` or `int8-weights`.
void quantize_weights(Graph& graph, const Options& options, DerivedConstants& derived);

/// Fusion rules, for the project's own kernels.
bool fuse_rms_norm(Rewriter& rewriter, Node& last);
bool fuse_rotation(Rewriter& rewriter, Node& last);

/// Has dense layers on those kernels multiply their results by a gate. It follows the passes that
/// change a layer's arithmetic, which know nothing of gates.
void fuse_gates(Graph& graph, const Options& options, DerivedConstants& derived);

}  // namespace opscope::engine

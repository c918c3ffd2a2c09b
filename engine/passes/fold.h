// Computing a node whose inputs are all constant, with its ordinary kernel.
#pragma once

#include "engine/core/options.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

/// Of the model's constants that may be quantized weights. It sets how large a folded result may
/// be.
size_t largest_quantized_bytes(const Graph& graph);

/// Makes the outputs of an inferred node constant, or returns false if it must run with the rest.
bool try_to_fold(Graph& graph, const Node& node, const Options& options, DerivedConstants& derived,
                 size_t quantized_bytes);

}  // namespace opscope::engine

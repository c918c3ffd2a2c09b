// Computing a node whose inputs are all constant, with its ordinary kernel.
#pragma once

#include "engine/core/options.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

/// Makes the outputs of an inferred node constant, or returns false if it must run with the rest.
bool try_to_fold(Graph& graph, const Node& node, const Options& options, DerivedConstants& derived);

}  // namespace opscope::engine

// Tracing: a model and its inputs become a flat list of typed nodes that all have kernels.
#pragma once

#include <functional>

#include "engine/core/options.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

/// What tracing learns of the source nodes, by their numbers.
struct Traced {
    /// Of each one's first output, where the node was reached.
    std::vector<std::optional<Shape>> shapes;
    /// How often an If took its then-branch, and how many turns a loop took in all. None is 0.
    std::map<int, int64_t> entries;
};

/// Takes away the graph's nodes, runs them, and gives the elements of `value`. The graph's outputs
/// are then the values that later nodes may read.
using Cut = std::function<Tensor(ValueId value)>;

/// Rewrites `graph` in place. It infers every type, computes what does not depend on the elements
/// of the inputs, expands composite operators, takes the branches that these inputs take, unrolls
/// loops and dissolves sequences. Where any of that depends on computed elements, it calls `cut`.
/// Under `index=32`, it refuses a tensor that is too large before allocating it.
/// A graph that is marked for training becomes one step; see engine/ops/training/tape.h.
Traced trace(Graph& graph, const Options& options, const Tensors& inputs, DerivedConstants& derived,
             const Cut& cut);

}  // namespace opscope::engine

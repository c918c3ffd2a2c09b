// Makes graphs that stand alone, and so can be written as files.
#pragma once

#include "engine/graph/graph.h"

namespace opscope::engine {

/// Gives the outputs their types, and seeds the weights that are open.
Graph settled(Graph graph);

struct Extract {
    Graph graph;
    Tensors inputs;  ///< what its nodes read in a run of the whole model
};

/// The nodes that `patterns` name, by `is_named_by`. What they read becomes weights if it is
/// constant or decides a shape, and otherwise inputs of the shapes that these `inputs` lead to.
Extract extract(const Graph& model, const std::vector<std::string>& patterns,
                const Tensors& inputs);

}  // namespace opscope::engine

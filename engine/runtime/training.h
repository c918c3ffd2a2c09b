// Training's front door: reading its settings, and the model whose every run is one step.
#pragma once

#include <vector>

#include "engine/core/options.h"
#include "engine/graph/graph.h"
#include "engine/graph/training.h"

namespace opscope::engine {

/// The keys are the names of the flags, such as `optimizer`. Throws on a bad key or value.
Training parse_training(const OptionMap& values);

/// The model, marked so that tracing turns it into a step: forward, loss, backward and update.
Graph for_training(Graph graph, Training training);

/// For each value, whether it is a weight that training may change.
std::vector<bool> find_parameters(const Graph& graph);

}  // namespace opscope::engine

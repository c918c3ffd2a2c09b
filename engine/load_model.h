// From what a user calls a model to its graph.
#pragma once

#include <string>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// `model` is the path of an ONNX file or an MXNet symbol, or `zoo:NAME`.
/// A model that is read `for_others` to run must be ONNX, and may have any operators.
Graph load_model(const std::string& model, bool for_others = false);

}  // namespace opscope::engine

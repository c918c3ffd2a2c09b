// From what a user calls a model to its graph.
#pragma once

#include <string>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// `model` is the path of an ONNX file or an MXNet symbol, or `zoo:NAME`.
/// An ONNX model that is read `for_others` to run may have what the engine lacks.
Graph load_model(const std::string& model, bool for_others = false);

}  // namespace opscope::engine

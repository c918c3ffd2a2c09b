// From what a user calls a model to its graph.
#pragma once

#include <string>

#include "engine/generation/language_model.h"

namespace opscope::engine {

/// `model` is the path of an ONNX file or an MXNet symbol, or `zoo:NAME`.
/// An ONNX model that is read `for_others` to run may have what the engine lacks.
Graph load_model(const std::string& model, bool for_others = false);

/// `model` is a language model's folder, its decoder's ONNX file, or `zoo:NAME`.
LanguageModel load_language_model(const std::string& model, bool for_others = false);

}  // namespace opscope::engine

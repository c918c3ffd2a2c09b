// The files that a model consists of, and which files it may draw on.
#pragma once

#include <vector>

#include "common/files.h"

namespace opscope::engine {

/// Whether the name is that of an MXNet symbol or of its weights.
bool is_mxnet(const fs::path& model);

/// The model's own file, and then its external weights, or the other half of an MXNet model. No
/// weights are read. A file that is missing or out of reach is left for the reader to refuse.
std::vector<fs::path> model_files(const fs::path& model);

/// The file that a model calls `name`. Throws if it is missing, or if the name or a link leads out
/// of the model's folder and its model-hub repository: a model from a stranger could otherwise have
/// any file of the user's copied into an extract or an output.
fs::path weights_file(const fs::path& model, const fs::path& name);

}  // namespace opscope::engine

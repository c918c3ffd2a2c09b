// MXNet's .params files: finding the one that belongs to a symbol, and reading it.
#pragma once

#include <map>
#include <string>

#include "common/files.h"
#include "engine/core/tensor.h"

namespace opscope::engine::mxnet {

/// By variable name, without "arg:" or "aux:".
using Weights = std::map<std::string, Tensor>;

/// Sparse arrays become dense, and empty records are left out. Errors name the file.
Weights read_params(const fs::path& path);

/// For NAME-symbol.json: the NAME-EPOCH.params of the newest epoch, or else NAME.params, or else
/// an empty path.
fs::path params_beside(const fs::path& symbol);

/// The NAME-symbol.json for NAME-EPOCH.params or NAME.params. Throws if there is none.
fs::path symbol_beside(const fs::path& params);

}  // namespace opscope::engine::mxnet

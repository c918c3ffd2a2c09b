// The reader of MXNet's symbols and their weights.
#pragma once

#include "common/files.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Reads NAME-symbol.json and the .params file beside it. Given NAME-0009.params, it reads those
/// weights and the symbol beside them. Without weights, they are left open for the operators to
/// seed.
Graph read_mxnet(const fs::path& symbol);

}  // namespace opscope::engine

// MXNet models: the reader of symbols and their weights, and MXNet's rows of the operator table.
#pragma once

#include <span>
#include <vector>

#include "common/files.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// Reads NAME-symbol.json and the .params file beside it. Given NAME-0009.params, it reads those
/// weights and the symbol beside them. Without weights, they are left open for the operators to
/// seed.
Graph read_mxnet(const fs::path& symbol);

/// Each row is named "mxnet." and then as in MXNet.
std::vector<std::span<const Operator>> mxnet_operators();

}  // namespace opscope::engine

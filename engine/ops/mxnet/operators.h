// MXNet's rows of the operator table.
#pragma once

#include <span>
#include <vector>

#include "engine/ops/operator.h"

namespace opscope::engine {

/// Each row is named "mxnet." and then as in MXNet.
std::vector<std::span<const Operator>> mxnet_operators();

}  // namespace opscope::engine

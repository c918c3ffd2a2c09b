// `opscope run --generate`.
#pragma once

#include <string>

#include "app/cli/commands.h"
#include "engine/core/options.h"
#include "engine/core/tensor.h"

namespace opscope::cli {

/// The new tokens and their logits. It prints the model's warnings.
engine::Tensors generate_greedily(const std::string& model, const engine::Options& options,
                                  const Flags& flags);

}  // namespace opscope::cli

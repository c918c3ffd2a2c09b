// `opscope run --train`: some steps on one batch, with the last one's results saved.
#pragma once

#include "app/cli/commands.h"
#include "engine/core/options.h"
#include "engine/runtime/inputs.h"

namespace opscope::cli {

int run_training(engine::Graph graph, const engine::Inputs& inputs, const engine::Options& options,
                 const Flags& flags);

}  // namespace opscope::cli

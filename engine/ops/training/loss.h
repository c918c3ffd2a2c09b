// The loss of a model's output.
#pragma once

#include "engine/ops/training/tape.h"

namespace opscope::engine {

struct LossNodes {
    Symbol loss;    ///< an f32 scalar
    Symbol target;  ///< none for the model's own loss
};

/// Chooses the loss, unless the settings do, and adds its nodes.
LossNodes add_loss(Tape& tape, const Symbol& output);

}  // namespace opscope::engine

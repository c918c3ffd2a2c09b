// What the kernels of Steps and of its gradient agree on.
#pragma once

#include <cstdint>

namespace opscope::engine::steps {

enum Input : uint8_t {
    kProjected,  ///< (steps, batch, gates x width), with the biases
    kRecurrence,
    kHidden,
    kLengths,
    kCell,
    kPeepholes,
    kInnerBias,
    kStates,  ///< from here on, only the gradient's
    kOfStates,
    kOfLastHidden,
    kOfLastCell
};

}  // namespace opscope::engine::steps

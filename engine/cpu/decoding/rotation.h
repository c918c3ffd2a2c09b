// Rotary embedding in one pass.
#pragma once

#include "engine/cpu/kernel.h"

namespace opscope::engine::own {

/// Turns each element of a row's first half with its partner in the second. The inputs are the
/// data, of `shape` (batch, heads, rows, width), and the cosines and the sines, which have these
/// strides and a value for each element of a row.
Kernel rotation(const Shape& shape, const Shape& strides);

}  // namespace opscope::engine::own

// Copies that go over two axes at a time, in tiles. Row by row, a transposition would use one
// element of each cache line that it reads, and short rows would be all overhead.
#pragma once

#include "engine/cpu/movement/strided.h"

namespace opscope::engine {

/// Empty where the rows are long and read in order. `axes` are those of a loop over both operands.
std::function<void(void*, const void*)> copy_by_planes(std::vector<StridedLoop::Axis> axes,
                                                       const Access& to, const Access& from,
                                                       IndexWidth width);

}  // namespace opscope::engine

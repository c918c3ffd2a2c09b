// 3 x 3 convolutions by Winograd's method: a tile of outputs takes one multiplication for each
// pixel of its patch, which is 4 or 2.25 times fewer. The weights grow by as much.
#pragma once

#include "engine/cpu/backend.h"

namespace opscope::engine::own {

/// The side of the tiles that should be fastest: 2 or 4, or 0 where the direct method should.
int64_t winograd_side(const Convolution& problem);

/// The output's pixels lie `stride` elements apart.
Kernel winograd_convolution(const Convolution& problem, int64_t side, int64_t stride);

}  // namespace opscope::engine::own

// 3 x 3 convolutions by Winograd's method: a tile of outputs takes one multiplication for each
// pixel of its patch, which is 4 or 2.25 times fewer. The weights grow by as much.
#pragma once

#include "engine/cpu/backend.h"

namespace opscope::engine::own {

/// How many output tiles of this side cover the images.
int64_t winograd_tiles(const Convolution& problem, int64_t side);

/// The output's pixels lie `stride` elements apart.
Kernel winograd_convolution(const Convolution& problem, int64_t side, int64_t stride);

}  // namespace opscope::engine::own

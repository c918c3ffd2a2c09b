// What a large f32 product and a large copy reach on the GPU.
#pragma once

#include "engine/cpu/ceilings.h"

namespace opscope::engine {

Ceilings measure_gpu_ceilings(bool tf32);

}  // namespace opscope::engine

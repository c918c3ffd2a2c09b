// What this machine can do at best, for the roofline.
#pragma once

#include "engine/core/options.h"

namespace opscope::engine {

struct Ceilings {
    double flops = 0;        ///< of a large f32 product
    double bytes_per_s = 0;  ///< read and written by a copy that is larger than the caches
};

/// The best of a few runs on the build's threads. It takes about a tenth of a second.
Ceilings measure_ceilings(const Options& options);

}  // namespace opscope::engine

// A Concat of channels, a BatchNorm and an activation in one pass over memory.
#pragma once

#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/kernel.h"

namespace opscope::engine {

/// Of channels-last images in f32. The kernel's inputs are the parts.
struct ScaledConcat {
    int64_t pixels = 0;
    std::vector<int64_t> channels;  ///< of each part
    std::vector<float> scales;      ///< for each channel of the result, as the next are
    std::vector<float> shifts;
    Activation activation;

    void operator()(const Buffers& parts) const;
};

}  // namespace opscope::engine

// BatchNorm with stored statistics, forward and backward, naive and tuned.
#pragma once

#include "engine/core/options.h"
#include "engine/cpu/kernel.h"

namespace opscope::engine {

/// The data lies in memory as (outer, channels, inner). It is f32 or f16, and the rest is f32.
struct FrozenBatchNorm {
    int64_t outer = 1;
    int64_t channels = 1;
    int64_t inner = 1;
    DType dtype = DType::F32;
    float epsilon = 0;
    /// Going backward: gamma counts as 1 and its gradient is 0, so the data is not read.
    bool fixed_gamma = false;
};

/// Its inputs are the data, gamma, beta, the mean and the variance.
Kernel batch_norm_forward(const FrozenBatchNorm& problem, const Options& options);

/// The gradient of the result is a sixth input. It gives those of the data, gamma and beta.
Kernel batch_norm_backward(const FrozenBatchNorm& problem, const Options& options);

}  // namespace opscope::engine

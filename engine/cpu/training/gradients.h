// The project's own kernels for the layers of a training step. Their operands are those that
// engine/ops/training/backward.h lists, and none is empty.
#pragma once

#include "engine/core/options.h"
#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/kernel.h"
#include "engine/cpu/window.h"

namespace opscope::engine {

struct PoolingGradient {
    /// What each window gives. `PaddedAverage` counts the padding too.
    enum class Kind : uint8_t { Max, Average, PaddedAverage, Sum };

    int64_t batch = 0;
    int64_t channels = 0;
    Window window;
    Kind kind = Kind::Max;
};

/// A tensor that lies as (outer, length, inner). BatchNorm has (batch, pixels, channels), and
/// LayerNorm has no inner axis.
struct Normalization {
    int64_t outer = 1;
    int64_t length = 1;
    int64_t inner = 1;
    float epsilon = 0;
};

/// y = x (bias + alpha / size x the sum of `size` neighbouring channels' squares) ^ -beta
struct LocalResponse {
    int64_t pixels = 0;
    int64_t channels = 0;
    int64_t size = 1;
    float alpha = 0;
    float beta = 0;
    float bias = 0;
};

Kernel pooling_gradient(const PoolingGradient& problem, IndexWidth width);
Kernel batch_norm_training(const Normalization& problem, IndexWidth width);
Kernel batch_norm_gradient(const Normalization& problem, IndexWidth width);
Kernel layer_norm_gradient(const Normalization& problem, IndexWidth width);
Kernel softmax_gradient(const Normalization& problem, IndexWidth width);
Kernel local_response_gradient(const LocalResponse& problem, IndexWidth width);

/// Whether `activation_gradient` takes this activation's result, and not its input.
bool slope_needs_result(const Activation& activation);

/// dx = dy x the slope at v. `dx` may be `dy`.
void activation_gradient(const Activation& activation, const float* dy, const float* v, float* dx,
                         int64_t count);

}  // namespace opscope::engine

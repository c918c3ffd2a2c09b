// The optimisers' arithmetic on contiguous rows, vectorised. All of it works in place.
#pragma once

#include <cstddef>

namespace opscope::engine::simd {

struct Sgd {
    float rate = 0;
    float momentum = 0;
    float decay = 0;
};

void sgd_update(const Sgd& settings, const float* gradient, float* weights, float* velocity,
                size_t count);

struct Adam {
    float rate = 0;
    float beta1 = 0;
    float beta2 = 0;
    float epsilon = 0;
    float decay = 0;
    /// What takes the bias out of each moment in this step.
    float mean_scale = 1;
    float square_scale = 1;
};

struct AdamRow {
    const float* gradient = nullptr;
    float* weights = nullptr;
    float* mean = nullptr;
    float* square = nullptr;
    size_t count = 0;
};

struct SquaredLengths {
    double weights = 0;
    double direction = 0;
};

/// Advances the moments and moves the weights, in one pass.
void adam_update(const Adam& settings, const AdamRow& row);

/// The same in two passes, between which LAMB scales the rate.
SquaredLengths adam_advance(const Adam& settings, const AdamRow& row);
void adam_move(const Adam& settings, const AdamRow& row);

}  // namespace opscope::engine::simd

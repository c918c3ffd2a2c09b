// Seeded tensors that are the same on every machine and for every thread count.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/core/tensor.h"

namespace opscope::engine {

uint64_t random_bits(uint64_t seed, uint64_t position);

/// A seed of its own for each name.
uint64_t seed_for(uint64_t seed, std::string_view name);

/// Bell-shaped f32 values, within 3.5 deviations of the mean.
Tensor random_floats(const Shape& shape, uint64_t seed, float mean, float deviation);

/// Uniform i64 values from 0 up to, but without, `limit`.
Tensor random_integers(const Shape& shape, uint64_t seed, int64_t limit);

}  // namespace opscope::engine

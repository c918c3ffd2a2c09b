// Swish, which `activate` hands to the file of exponentials.
#pragma once

#include <cstddef>

namespace opscope::engine::simd {

void swish(float alpha, const float* in, float* out, size_t count);

}  // namespace opscope::engine::simd

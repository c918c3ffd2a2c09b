// Seeded sliding windows, and what lies under them by definition.
#pragma once

#include "tests/gpu/rig.h"

namespace opscope::gpu {

/// `plain` ones are symmetric, and `dense` ones have no dilation.
Images some_images(Rig& rig, int64_t channels, bool plain, bool dense = false);
int64_t input_count(const Images& images);
/// The input pixel under a tap, or -1 in the padding.
int64_t pixel_under(const Images& images, int64_t pixel, int64_t tap);
Values pooled(const Pooling& pooling, const Values& x);

}  // namespace opscope::gpu

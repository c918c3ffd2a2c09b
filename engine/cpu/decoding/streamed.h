// Memory for what each token reads from end to end: packed weights and caches.
#pragma once

#include "engine/core/tensor.h"

namespace opscope::engine {

/// Tensors that are each too small for a huge page share such pages, one after the other. On small
/// pages, looking their addresses up would take a fifth of the time of reading them.
Tensor streamed_tensor(TensorType type);

}  // namespace opscope::engine

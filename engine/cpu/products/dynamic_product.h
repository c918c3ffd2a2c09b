// An int8 product for a kernel that multiplies many times in one run, as a recurrent layer does.
#pragma once

#include "engine/cpu/backend.h"

namespace opscope::engine {

/// f32 rows times constant i8 levels of shape (depth, columns).
struct DynamicProduct {
    int64_t rows = 0;
    Tensor levels;
    Tensor scales;  ///< f32, one for each column
    Tensor zeros;   ///< i32, likewise
    DerivedConstants* derived = nullptr;
};

/// Each run quantizes the rows as DynamicQuantizeLinear does, sums exactly, and gives f32.
Kernel dynamic_product(const DynamicProduct& problem, BackendKind backend);

}  // namespace opscope::engine

// NumPy's .npy and .npz files.
#pragma once

#include "common/files.h"
#include "engine/core/tensor.h"

namespace opscope::engine {

/// Takes either byte order, and C or Fortran order.
Tensor read_npy(const fs::path& path);

/// Takes compressed archives too. Each tensor is named as its array.
Tensors read_npz(const fs::path& path);

/// A type that NumPy lacks is written as f32 or i64.
std::string encode_npy(const Tensor& tensor);

}  // namespace opscope::engine

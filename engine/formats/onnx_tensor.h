// Conversion between the engine's tensors and ONNX's tensor messages.
#pragma once

#include "common/files.h"
#include "engine/core/tensor.h"
#include "onnx_schema.pb.h"

namespace opscope::engine {

/// Takes the elements out of `message`. External ones lie beside the file that is its `source`.
Tensor take_tensor(onnx::Tensor& message, const fs::path& source);

/// Gives it dense.
Tensor take_sparse_tensor(onnx::SparseTensor& message, const fs::path& source);

void fill_message(onnx::Tensor& message, const Tensor& tensor);

}  // namespace opscope::engine

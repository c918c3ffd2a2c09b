// Conversion between the engine's tensors and ONNX's tensor messages.
#pragma once

#include "common/files.h"
#include "engine/core/tensor.h"
#include "onnx_schema.pb.h"

namespace opscope::engine {

/// Takes the elements out of `message`. External ones are looked for under `folder`.
Tensor take_tensor(onnx::Tensor& message, const fs::path& folder);

/// Gives it dense.
Tensor take_sparse_tensor(onnx::SparseTensor& message, const fs::path& folder);

void fill_message(onnx::Tensor& message, const Tensor& tensor);

}  // namespace opscope::engine

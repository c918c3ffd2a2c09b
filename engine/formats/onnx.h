// ONNX models and single ONNX tensors (.pb), in and out.
#pragma once

#include "common/files.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Reads external weights too. One error lists every operator that the engine lacks.
Graph read_onnx(const fs::path& path);

/// The bytes of an ONNX file. The types of the graph's outputs must be known.
std::string encode_onnx(const Graph& graph, const std::string& name);

NamedTensor read_onnx_tensor(const fs::path& path);
std::string encode_onnx_tensor(const NamedTensor& tensor);

}  // namespace opscope::engine

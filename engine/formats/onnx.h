// ONNX models and single ONNX values (.pb), in and out.
#pragma once

#include "common/files.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Reads external weights too. One error lists every operator that the engine lacks. A graph that
/// is read `for_others` to run may have any opset, operators, attributes and weights.
Graph read_onnx(const fs::path& path, bool for_others = false);

/// The bytes of an ONNX file. The types of the graph's outputs must be known.
std::string encode_onnx(const Graph& graph, const std::string& name);

/// Those of the file that the graph was read from, with the graph's nodes and weights in place of
/// its own. The declarations of inputs and outputs, the metadata and the documentation stay.
std::string encode_onnx_like(const Graph& graph, const fs::path& original);

/// The file does not say whether it holds a tensor, a sequence or an optional; the model does.
NamedTensor read_onnx_value(const fs::path& path, const GraphInput& declared);
std::string encode_onnx_value(const NamedTensor& value);

}  // namespace opscope::engine

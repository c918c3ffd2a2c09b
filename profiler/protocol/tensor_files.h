// Tensors as the worker protocol passes them: .npy files, listed in JSON.
#pragma once

#include "common/files.h"
#include "engine/graph/graph.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

/// As `folder`/`stem`.npy.
Json save_tensor(const std::string& name, const engine::Tensor& tensor, const fs::path& folder,
                 const std::string& stem);

Json save_tensors(const engine::Tensors& tensors, const fs::path& folder,
                  const std::string& prefix = "");

/// As `--calibrate` takes them: `folder`/0/input_0.pb and so on.
void save_data_set(std::span<const engine::Tensors> batches, const fs::path& folder);

engine::Tensor load_tensor(const Json& file);

/// As the graph's inputs.
engine::Tensors load_tensors(const engine::Graph& graph, const Json& files);

}  // namespace opscope::profiler

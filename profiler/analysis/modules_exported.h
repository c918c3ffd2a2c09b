// The PyTorch modules that the nodes of an ONNX export came from.
#pragma once

#include <string>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// Gives each node that lacks a module the one that the exporter has noted: in the node's name, or
/// in the metadata of `model`, which may be of any kind.
void add_exported_modules(std::vector<storage::SourceNode>& nodes, const std::string& model);

}  // namespace opscope::profiler

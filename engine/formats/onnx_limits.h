// Checks an ONNX file's size before it is parsed, since a parsed node takes 50 times its bytes.
#pragma once

#include "common/files.h"

namespace opscope::engine {

inline constexpr int kMaxGraphDepth = 64;

void require_node_count(int64_t nodes);
void require_graph_depth(size_t depth);

/// Walks the nodes and skips the weights. Damage ends the walk, and is left for the parser to find.
void check_onnx_limits(const fs::path& path);

}  // namespace opscope::engine

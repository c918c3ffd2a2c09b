// A walk over an ONNX file that parses no node, since a parsed node takes 50 times its bytes, and
// reads no weights.
#pragma once

#include <set>

#include "common/files.h"

namespace opscope::engine {

inline constexpr int kMaxGraphDepth = 64;

void require_node_count(int64_t nodes);
void require_graph_depth(size_t depth);

/// Checks those limits, and gives the names of the files of external weights as the model has them.
/// Damage ends the walk, and is left for the parser to find.
std::set<std::string> survey_onnx(const fs::path& path);

}  // namespace opscope::engine

// A walk over an ONNX file that parses no node, since a parsed node takes 50 times its bytes, and
// reads no weights.
#pragma once

#include <map>
#include <set>

#include "common/files.h"

namespace opscope::engine {

inline constexpr int kMaxGraphDepth = 64;

void require_node_count(int64_t nodes);
void require_graph_depth(size_t depth);

/// Checks those limits, and gives the names of the files of external weights as the model has them.
/// Damage ends the walk, and is left for the parser to find.
std::set<std::string> survey_onnx(const fs::path& path);

/// By the names of the nodes that have it, the value of one key of their metadata.
std::map<std::string, std::string> node_metadata(const fs::path& path, const std::string& key);

}  // namespace opscope::engine

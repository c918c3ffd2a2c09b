// Finds the nodes that users' patterns name, and so gives each node its own options.
#pragma once

#include <span>

#include "engine/core/options.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// By the positions that `Node::sources` holds. Their shapes are not known yet.
std::vector<SourceNode> source_nodes(const Graph& graph);

/// The node's name, or `#` and its position if it has none.
std::string source_name(std::span<const SourceNode> sources, int position);

/// Whether a user's word means this node: its name, in which `*` stands for any text, or `#` and
/// its position, as reports name a node that has no name.
bool is_named_by(std::string_view pattern, std::string_view name, int position);

/// The positions of the nodes that the pattern names.
std::vector<int> nodes_named(std::string_view pattern, std::span<const SourceNode> sources);

/// The value in force of each key that takes a pattern.
OptionMap node_values(Options options);

/// Makes `options.of` work for these nodes. Throws if a pattern names none of them.
void bind_rules(Options& options, std::span<const SourceNode> sources);

}  // namespace opscope::engine

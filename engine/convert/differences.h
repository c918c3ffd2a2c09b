// Where two versions of a model differ, in regions whose border tensors agree, and hybrids that
// have only some of those regions of the second.
#pragma once

#include <span>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// A graph, and its source nodes with the shapes of a run.
struct ShapedGraph {
    Graph graph;
    std::vector<SourceNode> sources;
};

/// Its nodes are positions in `Graph::nodes`.
struct Region {
    /// A place in the first graph that is to read a value of the second.
    struct Exit {
        int node = 0;  ///< -1 for the graph's outputs
        size_t input = 0;
        ValueId value = kAbsent;  ///< absent for an output that the second lacks
    };

    std::vector<int> first;
    std::vector<int> second;
    std::vector<int> neighbours;  ///< in the first
    std::vector<Exit> exits;
    std::string obstacle;  ///< why it cannot be grafted, if it cannot
};

/// Nodes are paired by what they compute and what they are wired to, so names need not agree.
/// Weights that differ only in their values are no difference.
class Differences {
public:
    Differences(ShapedGraph first, ShapedGraph second);

    [[nodiscard]] const Graph& first() const { return first_; }
    [[nodiscard]] const Graph& second() const { return second_; }
    [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }

    /// The first graph, with these regions of the second.
    [[nodiscard]] Graph hybrid(std::span<const size_t> chosen) const;

private:
    Graph first_;
    Graph second_;
    std::vector<ValueId> counterparts_;  // in the first, of the second's values
    std::vector<Region> regions_;
};

}  // namespace opscope::engine

// Editing a graph as it was read, and copying parts of it into another.
#pragma once

#include <map>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// A graph that gets further nodes, each of which is a source node of its own.
class Draft {
public:
    explicit Draft(Graph whole);

    /// Appends a node. Its result is `output`, or a new value of its name.
    ValueId add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                AttributeMap attributes = {}, ValueId output = kAbsent);
    ValueId list(const Shape& values);
    ValueId integer(int64_t value);
    /// An i64 input, or the one of that name that it has.
    ValueId input(const std::string& name);
    /// The open value that stands for the cache of this past.
    ValueId cache(const std::string& past);

    [[nodiscard]] int source_count() const { return sources_; }

    Graph graph;

private:
    int sources_;
    std::map<std::string, ValueId> caches_;
};

/// Gives the nodes of one graph values of their own in another.
class NodeCopier {
public:
    /// The names of computed values get the `suffix`, and source nodes count from `first_source`.
    NodeCopier(const Graph& from, Graph& to, std::string suffix = {}, int first_source = 0);

    void bind(ValueId from, ValueId to) { ids_[from] = to; }
    ValueId value(ValueId id);
    Node node(Node original);

private:
    const Graph* from_;
    Graph* to_;
    std::string suffix_;
    int first_source_;
    std::vector<ValueId> ids_;
};

/// The values that these are in a graph that is traced on these inputs. They have their types, and
/// their elements where those depend on no input's.
std::vector<Value> traced_values(Graph graph, const std::vector<ValueId>& wanted,
                                 const Tensors& inputs);

/// Those of the graph, in its order.
Tensors inputs_by_name(const Graph& graph, const Tensors& tensors);

}  // namespace opscope::engine

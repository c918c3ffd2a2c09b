// Puts each node on the GPU if it can run there, and adds the copies between the two sides.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/cuda/gpu.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// A copy to the other side. It stands for no source node, and has its tensor's name.
inline constexpr const char* kTransfer = "Transfer";

struct PlacedNode {
    Node node;
    Kernel kernel;
    Place place = Place::Host;  ///< of its results and its scratch memory
};

class Placer {
public:
    /// The node, among the copies that it needs. `on_host` prepares it for the CPU.
    std::vector<PlacedNode> place(Graph& graph, Node node, const Options& options,
                                  const std::function<Kernel()>& on_host);

    /// The copies that bring the graph's outputs to the host. It also warns of what stayed there.
    std::vector<PlacedNode> finish(Graph& graph);

    /// A cut keeps only the values that the tracer knows of, so later nodes need copies anew.
    void forget_copies() { twins_.clear(); }
    [[nodiscard]] Place place_of(ValueId id) const {
        return on_device_.contains(id) ? Place::Device : Place::Host;
    }

private:
    [[nodiscard]] ValueId owner_of(ValueId id) const {
        return owners_.contains(id) ? owners_.at(id) : id;
    }
    void settle(Graph& graph, ValueId id);
    ValueId brought(Graph& graph, ValueId id, Place place, std::vector<PlacedNode>& steps);
    PlacedNode transfer(Graph& graph, ValueId from, ValueId to, Place place);

    std::set<ValueId> on_device_;
    std::set<ValueId> pinned_;
    std::map<ValueId, ValueId> owners_;   // of the views
    std::map<ValueId, ValueId> twins_;    // each value's copy on the other side
    std::map<std::string, int> on_host_;  // how many operators of each type
};

}  // namespace opscope::engine

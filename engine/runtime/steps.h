// Nodes with their kernels, gathered as the tracer hands them over.
#pragma once

#include <map>
#include <vector>

#include "engine/cuda/placement.h"

namespace opscope::engine {

struct Step {
    Kernel kernel;
    Place place = Place::Host;  ///< of its results and its scratch memory
    Buffers buffers;
    Cost cost;
    /// For each input, its elements if they are constant and the kernel has no copy of its own.
    std::vector<Memory> constants;
    /// The constant inputs, packed or not, where the plan keeps everything. Otherwise empty.
    std::vector<Tensor> weights;
};

class StepList {
public:
    /// Takes the nodes out of a graph that has been through the passes, and prepares them.
    /// Weights are freed as kernels pack them, unless `derived` keeps everything.
    void take(Graph& graph, const Options& options, DerivedConstants& derived);

    /// Runs the steps that have not run yet, in memory of their own, and gives the elements of one
    /// value in plain order. It keeps the values that are the graph's outputs, for later steps.
    Tensor compute(const Graph& graph, ValueId wanted);

    [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
    /// Puts all nodes back into the graph, and gives a step for each.
    std::vector<Step> finish(Graph& graph);

private:
    // A step that packed weights. Their address alone could have been given out again.
    struct Packer {
        size_t step = 0;
        std::weak_ptr<std::byte> weights;
    };

    void add(Graph& graph, PlacedNode placed, const Options& options, bool keeps_weights);
    Kernel kernel_for(Graph& graph, const Node& node, const Options& options,
                      DerivedConstants& derived);
    [[nodiscard]] bool is_same(const Graph& graph, const Node& node, const Packer& packer) const;
    void run_once(const Graph& graph, size_t position);

    std::vector<Node> nodes_;
    std::vector<Step> steps_;
    std::multimap<const std::byte*, Packer> packers_;  // by the address of the weights
    std::optional<Placer> placer_;                     // under backend=cuda
    size_t steps_run_ = 0;
    std::map<ValueId, Memory> samples_;
};

}  // namespace opscope::engine

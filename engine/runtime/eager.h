// Runs a model as an imperative framework does: each operator is checked, given a kernel and given
// memory when its turn comes, and a tensor is freed when nothing is left to read it.
#pragma once

#include <map>

#include "engine/runtime/steps.h"

namespace opscope::engine {

class EagerRunner {
public:
    using Block = std::pair<Memory, Place>;

    /// `steps` are what the graph's nodes were prepared to while it was traced.
    EagerRunner(Graph graph, const std::vector<Step>& steps, Options options);

    /// A run starts anew at position 0. What a step read stays until the next one starts.
    void run_step(size_t position, const Step& step);
    /// Where a value lies now. Its memory is null if it is not alive.
    [[nodiscard]] Block find(ValueId id) const;

private:
    void release_after(const Node& node);
    Memory obtain(size_t bytes, Place place);

    Graph graph_;
    Options options_;
    bool uses_gpu_;
    std::vector<bool> inferable_;  // by step; the others keep their kernels, which check the sizes
    std::vector<int> all_uses_;
    std::vector<int> uses_left_;
    std::vector<Block> results_;  // by value
    /// Freeing a GPU's memory waits for its queue, so blocks are kept for the next who asks.
    std::multimap<size_t, Memory> device_blocks_;
};

}  // namespace opscope::engine

// Constants that the passes compute from other constants. The turns of an unrolled loop share
// them, as they share the model's weights: a copy for each turn would not stay in the caches.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/graph/graph.h"

namespace opscope::engine {

class DerivedConstants {
public:
    using Compute = std::function<std::vector<Tensor>()>;

    /// Only what is derived for the source nodes inside loops is kept.
    void mark_repeated(int source) { repeated_.insert(source); }

    /// The results of `compute`, which must depend only on `recipe`, on the node's operator and
    /// attributes, and on `sources`. Some of those may not exist.
    std::vector<Tensor> get(const Node& node, std::string recipe,
                            const std::vector<Tensor>& sources, const Compute& compute);

private:
    struct Entry {
        AttributeMap attributes;
        std::vector<Tensor> sources;  // held, so that no other tensor takes their addresses
        std::vector<Tensor> results;
    };

    std::set<int> repeated_;
    std::multimap<std::string, Entry> entries_;
};

}  // namespace opscope::engine

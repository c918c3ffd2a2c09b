// Constants that are computed from other constants: folded, quantized or packed weights. The turns
// of an unrolled loop share them, since a copy for each turn would not stay in the caches. So do
// the plans of one model for several input shapes.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// One plan's.
class DerivedConstants {
public:
    using Compute = std::function<std::vector<Tensor>()>;

    /// Keeps only what is derived for the source nodes inside loops, so that the model's own
    /// weights can be freed while it loads.
    DerivedConstants() = default;
    /// Keeps everything, and takes from `others` what they have. They must outlive the planning.
    explicit DerivedConstants(std::vector<const DerivedConstants*> others)
        : keeps_all_(true), others_(std::move(others)) {}

    [[nodiscard]] bool keeps_all() const { return keeps_all_; }
    void mark_repeated(int source) { repeated_.insert(source); }

    /// The results of `compute`, which must depend only on `recipe`, on the node's operator and
    /// attributes, and on `sources`. Some of those may not exist.
    std::vector<Tensor> get(const Node& node, std::string recipe,
                            const std::vector<Tensor>& sources, const Compute& compute);

    /// The size of the results that it keeps, and had to compute itself.
    [[nodiscard]] size_t computed_bytes() const { return computed_bytes_; }

private:
    struct Entry {
        AttributeMap attributes;
        std::vector<Tensor> sources;  // held, so that no other tensor takes their addresses
        std::vector<Tensor> results;
    };

    [[nodiscard]] const Entry* find(const std::string& key, const Node& node) const;

    bool keeps_all_ = false;
    std::vector<const DerivedConstants*> others_;
    std::set<int> repeated_;
    std::multimap<std::string, Entry> entries_;
    size_t computed_bytes_ = 0;
};

/// A form of `source` that `recipe` alone describes, such as weights in a library's layout. Plans
/// that keep everything share it. `derived` may be null.
Tensor shared_form(DerivedConstants* derived, std::string recipe, const Tensor& source,
                   const std::function<Tensor()>& make);

}  // namespace opscope::engine

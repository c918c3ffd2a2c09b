// Replacing groups of nodes by single ones. A fusion only proposes; the check here decides.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/core/options.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

class Rewriter {
public:
    Rewriter(Graph& graph, const Options& options, DerivedConstants& derived);

    [[nodiscard]] Graph& graph() const { return *graph_; }
    [[nodiscard]] const Options& options() const { return *options_; }
    [[nodiscard]] DerivedConstants& derived() const { return *derived_; }

    /// The node that makes `value`, if it is of this operator.
    [[nodiscard]] Node* producer(ValueId value, std::string_view op) const;
    /// The node that makes `value`, if that is read only once, and if `op` is empty or its
    /// operator.
    [[nodiscard]] Node* sole_producer(ValueId value, std::string_view op = {}) const;
    [[nodiscard]] int uses(ValueId value) const { return uses_[value]; }
    /// The value of a constant f32 tensor with one element.
    [[nodiscard]] std::optional<float> scalar(ValueId value) const;

    /// Whether only the group reads what its nodes make, apart from the last node's first output.
    [[nodiscard]] bool is_private(const std::vector<Node*>& group) const;

    /// Puts `replacement` in the place of the group's last node, with the sources of them all.
    /// Does nothing, and returns false, if the group is not private, the result's type differs, or
    /// a node has `fusion=off`.
    bool replace(const std::vector<Node*>& group, Node replacement);

private:
    Graph* graph_;
    const Options* options_;
    DerivedConstants* derived_;
    std::vector<int> uses_;
    std::vector<Node*> producers_;
};

}  // namespace opscope::engine

// The engine's front door: a model, a build's options and inputs go in, and a plan comes out.
#pragma once

#include <string>
#include <vector>

#include "engine/graph/node_options.h"
#include "engine/passes/passes.h"
#include "engine/runtime/plan.h"

namespace opscope::engine {

/// What a run has computed where that decides a size or a branch, in running order.
using Outcomes = std::vector<std::string>;

class Session {
public:
    /// `inputs` are in the graph's order. A quantized build needs the `ranges` of `calibrate`.
    /// `derived`, if given, lets the plan share its weights with others.
    Session(Graph graph, Options options, const Tensors& inputs, const Ranges& ranges = {},
            DerivedConstants* derived = nullptr);

    [[nodiscard]] Plan& plan() { return plan_; }
    [[nodiscard]] const Plan& plan() const { return plan_; }
    /// With the weight bits resolved.
    [[nodiscard]] const Options& options() const { return options_; }
    [[nodiscard]] const std::vector<SourceNode>& sources() const { return sources_; }
    [[nodiscard]] const std::vector<std::string>& warnings() const {
        return plan_.graph().warnings;
    }
    /// How often in a run the If of this source node takes its then-branch, or its loop a turn.
    [[nodiscard]] int64_t entries(int source) const;

    /// Whether the plan suits other inputs, as far as that shows without running it.
    [[nodiscard]] bool accepts(const Tensors& inputs) const;
    /// Puts inputs that it accepts in place.
    void put(const Tensors& inputs);
    /// Those that the plan was made for.
    [[nodiscard]] const Outcomes& outcomes() const { return outcomes_; }
    /// Runs up to the last outcome, or to the first that is not as planned.
    Outcomes find_outcomes();

private:
    // After a step: the elements of one of its results, or with no value, the types of them all.
    struct Check {
        size_t step = 0;
        ValueId value = kAbsent;
    };

    Plan planned(Graph graph, const Tensors& inputs, const Ranges& ranges,
                 DerivedConstants* shared);
    void rewrite(Graph& graph, const Ranges& ranges, DerivedConstants& derived) const;
    void list_checks();

    Options options_;
    std::vector<SourceNode> sources_;
    std::map<int, int64_t> entries_;
    Plan plan_;
    std::vector<Check> checks_;
    Outcomes outcomes_;
};

}  // namespace opscope::engine

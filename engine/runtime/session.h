// The engine's front door: a model, a build's options and inputs go in, and a plan comes out.
#pragma once

#include <string>
#include <vector>

#include "engine/passes/passes.h"
#include "engine/runtime/plan.h"

namespace opscope::engine {

/// `model` is the path of an ONNX file or an MXNet symbol, or `zoo:NAME`.
Graph load_model(const std::string& model);

/// A node of the model as it was read. `Node::sources` holds positions in the list of these.
struct SourceNode {
    std::string name;
    std::string type;
    std::vector<std::string> tensors;  ///< the names of its outputs and its weights
    Shape shape;                       ///< of its first output
};

class Session {
public:
    /// `inputs` are in the graph's order. A quantized build needs the `ranges` of `calibrate`.
    Session(Graph graph, Options options, const Tensors& inputs, const Ranges& ranges = {});

    [[nodiscard]] Plan& plan() { return plan_; }
    [[nodiscard]] const Plan& plan() const { return plan_; }
    /// With the weight bits resolved.
    [[nodiscard]] const Options& options() const { return options_; }
    [[nodiscard]] const std::vector<SourceNode>& sources() const { return sources_; }
    [[nodiscard]] const std::vector<std::string>& warnings() const {
        return plan_.graph().warnings;
    }

    /// Puts other inputs in place. Returns false, and does nothing, if they need another plan.
    bool feed(const Tensors& inputs);

private:
    Plan planned(Graph graph, const Tensors& inputs, const Ranges& ranges);
    void resolve_weight_bits(Graph& graph);
    void rewrite(Graph& graph, const Ranges& ranges, DerivedConstants& derived) const;

    Options options_;
    std::vector<SourceNode> sources_;
    bool was_cut_ = false;  ///< whether the plan depends on elements that a run computed
    Plan plan_;
};

/// The least and greatest input of each layer that the build quantizes, from f32 runs.
Ranges calibrate(const Graph& graph, Options options, const std::vector<Tensors>& batches);

}  // namespace opscope::engine

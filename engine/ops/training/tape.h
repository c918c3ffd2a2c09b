// Reverse-mode differentiation. While a model is traced, the tape notes each node that depends on
// a parameter. It then walks them backward, and each node's rule adds ordinary nodes.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "engine/graph/training.h"
#include "engine/ops/expansion.h"

namespace opscope::engine {

class Tape {
public:
    struct Entry {
        Node node;
        const Node* source = nullptr;
        Symbols inputs;
        Symbols results;
    };

    /// A tensor whose gradient is wanted: a parameter's state, or one of the model's inputs.
    struct Variable {
        Symbol value;
        Symbol gradient;  ///< after `differentiate`; none if the loss does not depend on it
    };

    /// A stored statistic, and the value that it moves toward in each step.
    struct Average {
        Symbol state;
        Symbol latest;
        float momentum = 0;
    };

    /// Tells the tracer on whose behalf the next nodes are added, and the stem of their names.
    using Enter = std::function<void(const Node& source, std::string name)>;

    Tape(Emitter& emitter, const Options& options, Enter enter);

    [[nodiscard]] const Training& settings() const { return *settings_; }

    // For the tracer.

    void watch(const Symbol& input);
    /// Puts each parameter's state in the place of its constant.
    void read(const Node& source, Symbols& inputs);
    /// The node's results, if training has a form of its own for it, or a rule for all its parts.
    Symbols expand(const Node& node, const Symbols& inputs);
    void record(const Node& source, Node node, const Symbols& inputs, const Symbols& results);

    // For an operator's training form.

    [[nodiscard]] const Node& source() const { return *source_; }
    /// Null unless the value depends on a variable.
    [[nodiscard]] const Entry* maker(const Symbol& value) const;
    /// No gradient flows back through the nodes that `add` makes.
    Symbols unrecorded(const std::function<Symbols()>& add);
    void follow(const Symbol& stored, const Symbol& latest, float momentum);
    /// The number of finished steps, or nothing if all steps are to be alike.
    Symbol varying_count();

    // For the rest of the step.

    /// The next nodes belong to a new source node, which the model does not have.
    void begin(SourceNode added);
    Symbol add_state(std::string name, Tensor elements);
    /// The number of finished steps.
    const Symbol& count();
    [[nodiscard]] bool counts() const { return static_cast<bool>(count_); }
    [[nodiscard]] bool varies(const Symbol& value) const;
    /// Ends the recording. Throws at a node that has no rule.
    void differentiate(const Symbol& loss);
    [[nodiscard]] const std::vector<Variable>& variables() const { return variables_; }
    [[nodiscard]] const std::vector<Average>& averages() const { return averages_; }

private:
    void begin_backward(const Entry& entry);
    void pull_back(const Entry& entry, std::map<ValueId, Symbol>& gradients);

    Emitter* emitter_;
    const Options* options_;
    Enter enter_;
    std::shared_ptr<const Training> settings_;
    bool recording_ = true;
    const Node* source_ = nullptr;
    std::deque<Entry> entries_;
    std::map<ValueId, const Entry*> makers_;  // null for a variable
    std::map<ValueId, Symbol> states_;        // by the constant that each stands for
    std::vector<Variable> variables_;
    std::vector<Average> averages_;
    Symbol count_;
    std::deque<Node> added_;
    std::map<int, const Node*> backward_;  // by the position of the forward node
};

/// Adds the loss of the model's output, the backward pass and the updates, and sets the graph's
/// outputs. Their symbols are returned, for the tracer to hold.
Symbols finish_step(Tape& tape, const Symbol& output);

}  // namespace opscope::engine

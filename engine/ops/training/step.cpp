// What follows the forward pass in a training step. All updates come last, after every node that
// reads the old states.
#include <algorithm>

#include "engine/ops/training/backward.h"
#include "engine/ops/training/loss.h"

namespace opscope::engine {
namespace {

using Optimizer = Training::Optimizer;
using Role = GraphOutput::Role;

class Step {
public:
    Step(Tape& tape, Graph& graph) : tape_(&tape), graph_(&graph), settings_(&tape.settings()) {}

    Symbols finish(const Symbol& output) {
        const auto [loss, target] = add_loss(*tape_, output);
        tape_->differentiate(loss);
        give(std::string(kLossName), loss);
        if (!settings_->repeats) {
            give(std::string(kOutputName), output);
            give(std::string(kTargetName), target);
        }
        std::vector<Tape::Variable> reached = tape_->variables();
        std::erase_if(reached, [](const Tape::Variable& variable) { return !variable.gradient; });
        require(!reached.empty(),
                "no gradient of '{}' reaches a weight, so there is nothing to train",
                settings_->output);
        give_gradients(reached);
        count_step();
        for (const Tape::Variable& variable : reached) {
            if (is_state(variable.value)) {
                update(variable);
            }
        }
        update_averages();
        graph_->outputs = std::move(outputs_);
        return std::move(held_);
    }

private:
    [[nodiscard]] bool is_state(const Symbol& value) const {
        return graph_->values[value.id()].state;
    }

    void give(std::string name, const Symbol& value, Role role = Role::Whole) {
        if (value) {
            outputs_.push_back({.name = std::move(name), .value = value.id(), .role = role});
            held_.push_back(value);
        }
    }

    // The first variable's gradient has come through the whole model, and so stands for the others.
    void give_gradients(const std::vector<Tape::Variable>& reached) {
        for (const auto& [value, gradient] : reached) {
            graph_->values[gradient.id()].name = value.name() + ":grad";
            if (!settings_->repeats || !is_state(value) || value.id() == reached[0].value.id()) {
                give(std::string(kGradientPrefix) + value.name(), gradient);
            }
        }
    }

    void begin(const Symbol& state, std::string type) {
        const std::string name = state.name() + ":update";
        tape_->begin({name, std::move(type), {name}, state.shape(), Phase::Update});
    }

    void replace(const Symbol& state, const Symbol& next) {
        graph_->values[next.id()].replaces = state.id();
        give(state.name(), next, Role::State);
    }

    void give_weight(const Symbol& state, const Symbol& next) {
        if (!settings_->repeats) {
            give(std::string(kWeightPrefix) + state.name(), next);
        }
    }

    void count_step() {
        if (tape_->counts() || settings_->optimizer != Optimizer::Sgd) {
            begin(tape_->count(), "Count");
            number_ = tape_->count() + 1;
            replace(tape_->count(), number_);
        }
    }

    Symbol moment(const Symbol& weights, std::string_view kind) {
        const Tensor zeros(weights.type());
        std::ranges::fill(zeros.span<float>(), 0.0F);
        return tape_->add_state(fmt::format("{}:{}", weights.name(), kind), zeros);
    }

    // In a branch that was not taken, a parameter and its moments stood still.
    [[nodiscard]] double steps_without(const Symbol& weights) const {
        const auto found =
            settings_->carried.find(Training::state_key(weights.name(), weights.type()));
        return static_cast<double>(settings_->steps_taken -
                                   (found == settings_->carried.end() ? 0 : found->second.updates));
    }

    void update(const Tape::Variable& variable) {
        const Symbol& weights = variable.value;
        const bool sgd = settings_->optimizer == Optimizer::Sgd;
        const bool lamb = settings_->optimizer == Optimizer::Lamb;
        begin(weights,
              std::array{"SGD", "Adam", "LAMB"}[static_cast<size_t>(settings_->optimizer)]);
        AttributeMap attributes{{"rate", settings_->repeats ? 0 : settings_->rate},
                                {"decay", settings_->decay}};
        Symbols inputs;
        inputs.push_back(weights);
        inputs.push_back(moment(weights, sgd ? "velocity" : "mean"));
        if (sgd) {
            attributes["momentum"] = settings_->momentum;
            inputs.push_back(variable.gradient);
        } else {
            attributes.insert({{"beta1", settings_->momentum},
                               {"beta2", 0.999F},
                               {"epsilon", lamb ? 1e-6F : 1e-8F},
                               {"layerwise", lamb ? 1 : 0}});
            inputs.insert(inputs.end(), {moment(weights, "square"), variable.gradient,
                                         number_ - steps_without(weights)});
        }
        const Symbols next =
            make_all(sgd ? kSgdUpdate : kAdamUpdate, inputs, attributes, sgd ? 2 : 3);
        for (size_t i = 0; i < next.size(); ++i) {
            replace(inputs[i], next[i]);
        }
        give_weight(weights, next[0]);
    }

    void update_averages() {
        std::map<ValueId, Symbol> newest;
        for (const auto& [state, latest, momentum] : tape_->averages()) {
            begin(state, "RunningAverage");
            const auto [entry, is_first] = newest.try_emplace(state.id(), state);
            entry->second = make(kAverageUpdate, {entry->second, latest}, {{"momentum", momentum}});
            replace(state, entry->second);
            if (is_first) {
                give_weight(state, entry->second);
            }
        }
    }

    Tape* tape_;
    Graph* graph_;
    const Training* settings_;
    Symbol number_;  // of this step, from 1
    std::vector<GraphOutput> outputs_;
    Symbols held_;
};

}  // namespace

Symbols finish_step(Tape& tape, const Symbol& output) {
    require(output.is_tensor(),
            "output '{}' is no tensor, and so has no loss; --loss-of names another",
            tape.settings().output);
    return Step(tape, output.emitter().graph()).finish(output);
}

}  // namespace opscope::engine

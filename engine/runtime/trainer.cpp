#include "engine/runtime/trainer.h"

#include <algorithm>
#include <set>

#include "engine/runtime/training.h"

namespace opscope::engine {
namespace {

Tensor copied_out(const Plan& plan, ValueId id) {
    const Tensor there = plan.tensor(id);
    return Tensor::from_bytes(there.type(), there.span<char>());
}

}  // namespace

Trainer::Trainer(Graph model, Training training, Options options, Tensors inputs)
    : model_(for_training(std::move(model), std::move(training))),
      options_(std::move(options)),
      inputs_(std::move(inputs)),
      session_(std::make_unique<Session>(model_, options_, inputs_)) {}

// Finding the outcomes changes no state, since the updates come after all of them.
bool Trainer::plan_still_fits() {
    const auto is_traced_state = [](const Value& value) {
        return value.state && value.shapes_plan;
    };
    return std::ranges::none_of(session_->plan().graph().values, is_traced_state) &&
           session_->find_outcomes() == session_->outcomes();
}

void Trainer::plan_again() {
    Training training = *model_.training;
    const Plan& plan = session_->plan();
    std::set<ValueId> states;
    for (const GraphOutput& output : plan.graph().outputs) {
        const ValueId state = plan.graph().values[output.value].replaces;
        if (output.role == GraphOutput::Role::State) {
            states.insert(state);
        } else if (output.name.starts_with(kWeightPrefix)) {
            resting_weights_[output.name] = copied_out(plan, state);
        }
    }
    for (const ValueId id : states) {
        const Value& state = plan.graph().values[id];
        Training::Carried& carried = training.carried[Training::state_key(state.name, state.type)];
        carried = {copied_out(plan, id), carried.updates + steps_of_plan_};
    }
    training.steps_taken += std::exchange(steps_of_plan_, 0);
    model_.training = std::make_shared<const Training>(std::move(training));
    session_.reset();
    session_ = std::make_unique<Session>(model_, options_, inputs_);
    for (const GraphOutput& output : session_->plan().graph().outputs) {
        resting_weights_.erase(output.name);
    }
}

float Trainer::take_step() {
    if (steps_of_plan_ > 0 && !plan_still_fits()) {
        plan_again();
    }
    Plan& plan = session_->plan();
    plan.run();
    ++steps_of_plan_;
    return *plan.tensor(plan.graph().outputs.front().value).data<float>();
}

Tensors Trainer::results() const {
    Tensors all = session_->plan().outputs();
    for (const auto& [name, weights] : resting_weights_) {
        all.push_back({name, weights});
    }
    return all;
}

std::vector<std::string> Trainer::result_names() const {
    std::vector<std::string> names;
    for (const GraphOutput& output : session_->plan().graph().outputs) {
        if (output.role != GraphOutput::Role::State) {
            names.push_back(output.name);
        }
    }
    for (const auto& [name, weights] : resting_weights_) {
        names.push_back(name);
    }
    return names;
}

}  // namespace opscope::engine

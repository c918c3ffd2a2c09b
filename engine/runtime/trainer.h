// Training steps one after another on the same batch. A plan holds the branches, the turns and the
// sizes of the weights that it was made for, so a step whose weights decide otherwise gets a new
// one.
#pragma once

#include <memory>

#include "engine/graph/training.h"
#include "engine/runtime/session.h"

namespace opscope::engine {

class Trainer {
public:
    Trainer(Graph model, Training training, Options options, Tensors inputs);

    /// Gives the loss.
    float take_step();

    /// The outputs of the last step, and then the weights that only earlier steps have changed.
    [[nodiscard]] Tensors results() const;
    /// Of those. Before the first step, of what that step will give.
    [[nodiscard]] std::vector<std::string> result_names() const;
    [[nodiscard]] const std::vector<std::string>& warnings() const { return session_->warnings(); }

private:
    bool plan_still_fits();
    void plan_again();

    Graph model_;
    Options options_;
    Tensors inputs_;
    std::unique_ptr<Session> session_;
    int64_t steps_of_plan_ = 0;
    std::map<std::string, Tensor> resting_weights_;  // by the names of their outputs
};

}  // namespace opscope::engine

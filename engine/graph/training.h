// The settings that make a graph one step of training, and the names of a step's outputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/core/tensor.h"

namespace opscope::engine {

struct Training {
    /// `Own` takes the mean of the model's output as it is.
    enum class Loss : uint8_t { Auto, CrossEntropy, SquaredError, Own };
    enum class Optimizer : uint8_t { Sgd, Adam, Lamb };

    Loss loss = Loss::Auto;
    std::string output;  ///< that the loss reads; empty for the first
    Optimizer optimizer = Optimizer::Sgd;
    float rate = 0.01F;
    float momentum = 0.9F;
    float decay = 0;
    bool frozen_statistics = false;   ///< whether BatchNorm keeps its stored ones
    std::vector<std::string> frozen;  ///< patterns of the weights that stay as they are
    bool input_gradients = false;
    uint64_t seed = 0;  ///< of the target and of dropout
    Tensor target;      ///< seeded if there is none

    /// For timing: every step does the same arithmetic on the same numbers, because the rate is 0
    /// and dropout keeps its masks. Of the results, only the loss and one gradient are given.
    bool repeats = false;

    /// Set by `for_training`: the number of the model's source nodes, and for each of its values
    /// whether it is a parameter.
    int model_nodes = 0;
    std::vector<bool> parameters;

    /// What the plans of earlier steps, which took other branches, have left of a state.
    struct Carried {
        Tensor elements;
        int64_t updates = 0;
    };
    std::map<std::string, Carried> carried;  ///< by `state_key`
    int64_t steps_taken = 0;                 ///< by those plans

    /// The type tells the count of steps from a weight of the same name.
    static std::string state_key(const std::string& name, const TensorType& type) {
        return name + " " + type.text();
    }
};

/// The names of a step's outputs. The last two go before the name of a tensor of the model.
inline constexpr std::string_view kLossName = "loss";
inline constexpr std::string_view kOutputName = "output";
inline constexpr std::string_view kTargetName = "target";
inline constexpr std::string_view kGradientPrefix = "gradient:";
inline constexpr std::string_view kWeightPrefix = "weight:";

}  // namespace opscope::engine

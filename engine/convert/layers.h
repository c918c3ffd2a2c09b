// The layers of a model's file that a build can put on other arithmetic.
#pragma once

#include "engine/passes/smoothing.h"

namespace opscope::engine {

/// A MatMul, Gemm or Conv of the main graph whose weights are constant f32, as is its bias.
struct WeightedLayer {
    size_t node = 0;
    bool convolution = false;
    /// A convolution's are (outputs, inputs x taps), and so `transposed`.
    WeightMatrix weights;
    Shape weight_shape;
    Tensor bias;
    /// For a MatMul that only an Add of a constant for each column reads: that node, and the
    /// constant.
    size_t adder = 0;
    Tensor addend;
    /// A convolution's output, or that of the Relu or the like which alone reads it, unless that is
    /// an output of the model. Runtimes have a fast int8 convolution only where it is int8 too.
    ValueId result = kAbsent;
};

/// By value, the elements of the weights, of Constant nodes and of their Identities.
std::vector<Tensor> constants_of(const Graph& graph);

std::vector<WeightedLayer> find_layers(const Graph& graph);

}  // namespace opscope::engine

// What the libraries contribute to a training step. The operands are those that
// engine/ops/training/backward.h lists, and none is empty.
#pragma once

#include <optional>

#include "engine/cpu/backend.h"
#include "engine/cpu/training/gradients.h"

namespace opscope::engine {

/// Each gives nothing where the library has no tuned kernel for the problem.
struct GradientLibrary {
    std::optional<Kernel> (*convolution_data)(const Convolution&);
    std::optional<Kernel> (*convolution_weights)(const Convolution&);
    std::optional<Kernel> (*pooling)(const PoolingGradient&);
    std::optional<Kernel> (*batch_norm_training)(const Normalization&);
    std::optional<Kernel> (*batch_norm)(const Normalization&);
    std::optional<Kernel> (*layer_norm)(const Normalization&);
    std::optional<Kernel> (*softmax)(const Normalization&);
};

namespace onednn {
/// Null in a build without oneDNN.
const GradientLibrary* gradient_library();
}  // namespace onednn

namespace openblas {
Kernel convolution_data_gradient(const Convolution& problem, IndexWidth width);
Kernel convolution_weight_gradient(const Convolution& problem, IndexWidth width);
}  // namespace openblas

}  // namespace opscope::engine

// Weights for a symbol that comes without them, scaled so that activations stay near 1.
#pragma once

#include "engine/formats/mxnet/symbol_file.h"
#include "engine/ops/mxnet/weights.h"

namespace opscope::engine::mxnet {

/// Follows the mean and the variance of the activations through the model, and gives each product
/// the attribute `__gain__`: what its weights must amplify by for a result of the right size.
void choose_gains(SymbolFile& file);

/// For a variable that no operator knows the shape of: by its initializer, or else by its name.
Tensor seeded_variable(const FileNode& variable, const Shape& shape);

}  // namespace opscope::engine::mxnet

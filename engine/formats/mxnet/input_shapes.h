// What a symbol lets on about the shapes of its inputs, which it does not have to state.
#pragma once

#include "engine/formats/mxnet/params_file.h"
#include "engine/formats/mxnet/symbol_file.h"

namespace opscope::engine::mxnet {

using Dimensions = std::vector<Dimension>;

/// By the position of the variable. It holds the images that a convolution reads, the states of
/// an RNN, and the inputs that say their shape. Only what the weights decide is a fixed size.
std::map<size_t, Dimensions> input_shapes(const SymbolFile& file, const Weights& weights);

}  // namespace opscope::engine::mxnet

// The architectures behind the zoo's names.
#pragma once

#include <array>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// The encoder and its pooler, with heads of 64 elements.
Graph bert(int layers, int64_t width);

/// With this many blocks in each stage, and the stride in the 3 x 3 convolution.
Graph bottleneck_resnet(std::array<int, 4> blocks);

/// A reshape between two transpositions.
Graph reshape_chain();
/// A reshape of a convolution's result, which is channels-last.
Graph conv_reshape();
/// A detector's first dense layer, on as many boxes as have a positive score.
Graph box_head();

}  // namespace opscope::engine

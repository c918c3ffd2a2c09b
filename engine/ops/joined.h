// Internal operators that do the work of several nodes on the project's own kernels.
#pragma once

#include "engine/cpu/own.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// Layers that run band by band, as `own::Chain` describes.
inline constexpr const char* kBands = "Bands";
/// Convolutions that write the parts of the Concat after them.
inline constexpr const char* kSideBySide = "SideBySide";

/// A Concat of channels, a BatchNormalization with constant statistics, and an activation.
inline constexpr const char* kScaledConcat = "ScaledConcat";

/// A node of these kinds. It reads what its `layers` read from outside, and gives what the last one
/// gives. Its kernel's `layers` are theirs.
Node joined_node(const char* op, std::span<Node* const> layers);
/// Empty for any other node.
std::span<const Node> layers_of(const Node& node);

/// Of a Conv, a FusedConv, or without weights, a MaxPool.
Convolution layer_problem(const Context& context);
own::Chain chain_of(const std::vector<Convolution>& layers);

/// Its inputs are those of `own::Attention`.
inline constexpr const char* kAttention = "FusedAttention";

Attributes attention_attributes(const own::Attention& problem, const Shape& out_shape);
own::Attention attention_of(const Node& node);

std::span<const Operator> joined_operators();

}  // namespace opscope::engine

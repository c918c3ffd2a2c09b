// The rewrites between tracing a graph and planning it, in the order in which they run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/core/options.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

/// Turns each MatMul and Gemm with constant weights into a Dense node.
void lower_dense(Graph& graph, DerivedConstants& derived);

void fuse(Graph& graph, const Options& options, DerivedConstants& derived);

struct Range {
    float low = 0;
    float high = 0;
};

/// By tensor name. A tensor that held a value that is not finite has no entry.
using Ranges = std::map<std::string, Range>;

/// Puts Dense nodes, and convolutions with constant weights, on int8, unless `options.keep_f32`
/// names one of their `sources`. `options.weight_bits` is 7 or 8.
void quantize(Graph& graph, const Options& options, const Ranges& ranges, DerivedConstants& derived,
              std::span<const SourceNode> sources);

/// Gives the f32 products and convolutions operands of the type `options.precision`.
void narrow_products(Graph& graph, const Options& options, DerivedConstants& derived);

/// Keeps images channels-last between the operators that like them so, and adds the conversions.
void choose_layouts(Graph& graph);

/// Puts layers that the project's own kernels do faster together into the nodes of ops/joined.h.
void join_layers(Graph& graph, const Options& options, DerivedConstants& derived);

/// Converts the outputs that are channels-last. Some may come from `earlier` nodes.
void make_outputs_plain(Graph& graph, std::span<const Node> earlier);

}  // namespace opscope::engine

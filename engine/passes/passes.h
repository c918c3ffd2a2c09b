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
    /// For each position along the last axis, where a layer with `smooth` reads the tensor.
    std::vector<float> lows;
    std::vector<float> highs;
};

/// By tensor name. A tensor that held a value that is not finite has no entry.
using Ranges = std::map<std::string, Range>;

/// An attribute of the layers that `quant` has changed without calibration.
inline constexpr const char* kQuantizedByBuild = "quantized_by_build";

/// 7 or 8. `auto` takes 7 where the back end's int8 product would saturate.
int weight_bits_of(const Options& options);

/// Puts Dense nodes, and convolutions with constant weights, on int8, where their options say
/// `quant=signed` or `shifted`.
void quantize(Graph& graph, const Options& options, const Ranges& ranges,
              DerivedConstants& derived);

/// Gives the f32 products and convolutions operands of the type that their `precision` names.
void narrow_products(Graph& graph, const Options& options, DerivedConstants& derived);

/// Keeps images channels-last between the operators that like them so, and adds the conversions.
void choose_layouts(Graph& graph);

/// Puts layers that the project's own kernels do faster together into the nodes of ops/joined.h.
void join_layers(Graph& graph, const Options& options, DerivedConstants& derived);

/// Converts the outputs that are channels-last. Some may come from `earlier` nodes.
void make_outputs_plain(Graph& graph, std::span<const Node> earlier);

}  // namespace opscope::engine

// The rewrites between reading a graph and planning it, in the order in which they run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/core/options.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Infers every type from those of the inputs, and computes what does not depend on their
/// elements. Under `index=32`, it refuses a tensor that is too large before allocating it.
void infer_and_fold(Graph& graph, const Options& options);

/// Turns each MatMul and Gemm with constant weights into a Dense node.
void lower_dense(Graph& graph);

void fuse(Graph& graph, const Options& options);

struct Range {
    float low = 0;
    float high = 0;
};

/// By tensor name. A tensor that held a value that is not finite has no entry.
using Ranges = std::map<std::string, Range>;

/// Puts every Dense node on int8. `options.weight_bits` is 7 or 8. Returns warnings.
std::vector<std::string> quantize(Graph& graph, const Options& options, const Ranges& ranges);

/// Keeps images channels-last between the operators that like them so, and adds the conversions.
void choose_layouts(Graph& graph);

}  // namespace opscope::engine

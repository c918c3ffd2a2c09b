// Running a model file whose tensors are f16 or bf16 on the processor's own arithmetic.
#pragma once

#include "engine/core/options.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// An attribute of a product or a convolution: the type that its operands have in the file.
inline constexpr const char* kStoredAs = "stored_as";

/// Otherwise each operator computes in f32, and rounds its result. `options` are the node's.
bool runs_natively(const Graph& graph, const Options& options, DType stored);

/// Drops the rounding between the operators that run natively, so that they fuse as those of an
/// f32 file do. Returns whether any product has got `kStoredAs`.
bool keep_results_wide(Graph& graph, const Options& options);

/// The type of a product's operands: the build's `precision`, or else the file's.
DType precision_of(const Node& product, const Options& options);

}  // namespace opscope::engine

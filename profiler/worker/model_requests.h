// The built-in worker's answers to the requests that need no loaded model.
#pragma once

#include "engine/passes/passes.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

Json answer_inspect(const Json& request);
Json answer_nodes(const Json& request);
Json answer_inputs(const Json& request);
Json answer_calibrate(const Json& request);
Json answer_ceilings(const Json& request);

engine::Options options_of(const Json& request);
/// The request's `data`, or else its `inputs`.
std::vector<engine::Tensors> calibration_data_of(const engine::Graph& graph, const Json& request);
/// What `answer_calibrate` gave, as a `load` request brings it back.
engine::Ranges ranges_of(const Json& request);

}  // namespace opscope::profiler

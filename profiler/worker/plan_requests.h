// The built-in worker's answers to the requests that look into a loaded model, outside timed runs.
#pragma once

#include "engine/runtime/session.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

Json answer_describe(const engine::Session& session);

/// int8 layers are audited only if the session has `kept_weights`.
Json answer_figures(engine::Session& session, bool kept_weights);

Json answer_tensors(engine::Plan& plan, const Json& request);

/// Runs with each result replaced by another build's, so that every operator gets the inputs
/// that its counterpart got. docs/accuracy.md has the method.
Json answer_replay(engine::Plan& plan, const Json& request);

}  // namespace opscope::profiler

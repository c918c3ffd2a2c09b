// Profiled runs of a plan on a GPU, whose work is tied to its steps after the last run has ended.
#pragma once

#include "engine/runtime/plan.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

/// The reply to a profiled `run`.
Json answer_gpu_runs(engine::Plan& plan, size_t count);

/// The reply to `figures`: launch times and idle gaps from a few runs, and the peak of memory.
Json gpu_figures(engine::Plan& plan);

/// The card, its driver, the libraries, and how times are taken.
storage::Properties gpu_versions();

}  // namespace opscope::profiler

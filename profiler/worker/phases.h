// Tells the operators of a training step their phases, and the backward ones their forward ones.
#pragma once

#include <span>

#include "engine/graph/graph.h"
#include "storage/profile.h"

namespace opscope::profiler {

void mark_phases(std::span<storage::Operator> operators, std::span<const engine::SourceNode> nodes);

}  // namespace opscope::profiler

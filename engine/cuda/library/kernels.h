// The project's own kernels, one function for each problem.
#pragma once

#include "engine/cuda/library/stream.h"

namespace opscope::gpu {

Task task_of(const Copy& problem, const Target& target);
Task task_of(const Map& problem, const Target& target);
Task task_of(const Gather& problem, const Target& target);
Task task_of(const Resample& problem, const Target& target);
Task task_of(const Reduction& problem, const Target& target);
Task task_of(const Softmax& problem, const Target& target);
Task task_of(const LayerNorm& problem, const Target& target);
Task task_of(const BatchNorm& problem, const Target& target);
Task task_of(const Pooling& problem, const Target& target);
Task task_of(const Patches& problem, const Target& target);
Task task_of(const DepthwiseSums& problem, const Target& target);
Task task_of(const Requantize& problem, const Target& target);

Task task_of(const ScatterAdd& problem, const Target& target);
Task task_of(const BatchStatistics& problem, const Target& target);
Task task_of(const Drop& problem, const Target& target);
Task task_of(const Update& problem, const Target& target);
/// `multiply` prepares its products.
Task task_of(const Recurrence& problem, const Target& target,
             const std::function<Task(const Product&)>& multiply);

}  // namespace opscope::gpu

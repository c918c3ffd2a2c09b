// Which operator feeds which, and how much memory the tensors between them hold.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// Zero for a type that is not known, or a shape with an open dimension.
double tensor_bytes(const storage::TensorInfo& tensor);

/// Each pair is an operator and a later one that reads a result of it. No pair comes twice.
std::vector<std::pair<int, int>> operator_edges(const storage::Build& build);

/// A result that has memory of its own. A view of it prolongs its life, and is not listed.
struct Lifetime {
    int writer = 0;
    int output = 0;  ///< among the writer's
    int last = 0;    ///< its last reader, or the last operator if nothing reads it
    double bytes = 0;
};

/// What must be in memory while each operator runs. Weights, the model's inputs and the kernels'
/// scratch memory are not counted.
struct LiveMemory {
    std::vector<double> bytes;      ///< by operator
    std::vector<int> order;         ///< the operators as they run
    int peak = -1;                  ///< the first operator with the most; -1 if there is none
    std::vector<Lifetime> at_peak;  ///< the largest first
};

LiveMemory live_memory(const storage::Build& build);

}  // namespace opscope::profiler

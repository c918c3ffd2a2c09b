// Says in plain words how the operators of some rows differ between two builds.
#pragma once

#include <set>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// Whether both sides run the same kernels on tensors of the same types.
bool runs_alike(const Comparison& comparison, const OperatorRow& row);

/// Such as "another kernel: A in place of B". Empty if they run alike.
std::string reason_for(const Comparison& comparison, const std::set<int>& rows);

}  // namespace opscope::profiler

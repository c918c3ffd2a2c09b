// The phases of a training step or a generation, and the links between forward and backward
// operators.
#pragma once

#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// The positions of the comparison's rows in each phase that has any, in running order.
std::vector<std::vector<int>> rows_by_phase(const Comparison& comparison);

/// One row for each of those, with verdicts that are corrected for their number.
std::vector<OperatorRow> phase_rows(const Comparison& comparison);

/// The position of the row that a backward row differentiates, or of the backward rows of a
/// forward one.
std::vector<int> linked_rows(const Comparison& comparison, const OperatorRow& row);

}  // namespace opscope::profiler

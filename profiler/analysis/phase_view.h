// One phase of a comparison, as if it were the whole.
#pragma once

#include "profiler/analysis/breakdown.h"

namespace opscope::profiler {

struct PhaseView {
    std::string name;
    /// It has the phase's totals and remainder, and all the rows in their places.
    Comparison comparison;
    /// The phase's rows, pooled over the layers, with the largest contribution first.
    std::vector<RowGroup> groups;

    [[nodiscard]] std::vector<OperatorRow> pooled() const;
};

/// For each phase that has operators.
std::vector<PhaseView> phase_views(const Comparison& comparison);

}  // namespace opscope::profiler

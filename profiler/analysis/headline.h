// What deserves a reader's first look: which comparison, which rows, and which output.
#pragma once

#include <span>

#include "profiler/analysis/breakdown.h"

namespace opscope::profiler {

/// Whether the row has changed, and by enough to matter to the whole. Only such rows are coloured.
bool is_finding(const Comparison& comparison, const OperatorRow& row);

/// The row's verdict if it is a finding, and otherwise one without a colour.
Verdict tone_of(const Comparison& comparison, const OperatorRow& row);

/// Higher for the comparison that matters more: different work and lost values come first, then
/// changes by their size, with a slowdown counting four times, then what is undecided.
std::pair<int, double> urgency_of(const Comparison& comparison);

struct LeadingRows {
    Breakdown by = Breakdown::Node;
    std::vector<OperatorRow> rows;  ///< all of them, the largest contribution first
    size_t count = 0;               ///< the first few, which hold most of the change
};

/// Without `by`, the finest pooling in which a few rows suffice.
LeadingRows leading_rows(const Comparison& comparison, std::optional<Breakdown> by);

/// That of the whole output or of its bulk, whichever is lower.
std::optional<double> lowest_sqnr(const storage::OutputError& error);

/// Null if there are none.
const storage::OutputError* worst_output(std::span<const storage::OutputError> errors);

/// A build's time beside the others of its case: the first one's median, times their paired ratio.
std::optional<double> time_in_case(const storage::Case& model_case, const storage::Build& build);

}  // namespace opscope::profiler

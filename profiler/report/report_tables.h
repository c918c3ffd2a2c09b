// The tables that the Markdown and the HTML report share, in words.
#pragma once

#include <span>

#include "profiler/report/report.h"
#include "profiler/report/text_table.h"

namespace opscope::profiler {

struct WordTable {
    std::vector<Cells> rows;  ///< the first is the header
    /// For each column: 'l' or 'r' for our own words, or 'n' for a name from a file.
    std::string alignment;
};

/// None of these has a column that is empty throughout.
WordTable builds_table(const CaseReport& entry);
/// A line for each of `rows`, which are the comparison's own.
WordTable comparison_table(const Comparison& comparison, std::span<const OperatorRow> rows);
/// Likewise for a build on its own, whose rows all add up to `total_ms`.
WordTable build_table(const Side& side, std::span<const OperatorRow> rows, double total_ms);

/// A line for each phase of a training step, of two builds or of one `alone`.
WordTable phases_table(const Comparison& comparison);

WordTable study_table(const StudyTable& table);

/// The operator, or for several their FLOPs, and the implementation that they share.
storage::Operator as_one_operator(const storage::Build& build, const std::vector<int>& ids);

/// "A gate failed.", and the checks from the worst on, of which at most `most` are listed.
std::string gates_sentence(const GateResult& gates);
WordTable gates_table(const GateResult& gates, size_t most);

/// The sum of rows that are not shown one by one: "12 others".
OperatorRow other_rows(std::span<const OperatorRow> rows);

/// The report's failures and warnings.
std::vector<std::string> cautions(const Report& report);

}  // namespace opscope::profiler

// The tables that the forms of a report share, in words.
#pragma once

#include <span>

#include "profiler/report/report.h"
#include "profiler/report/text_table.h"

namespace opscope::profiler {

/// A column that a narrow terminal leaves out, unless names have `name_room` characters with it.
struct SpareColumn {
    std::string heading;
    size_t name_room = 28;
};

struct WordTable {
    std::vector<Cells> rows;  ///< the first is the header
    /// For each column: 'l' or 'r' for our own words, or 'n' for a name from a file.
    std::string alignment;
    std::vector<Verdict> tones;      ///< for each further row, the colour of its verdict
    std::vector<SpareColumn> spare;  ///< in the order in which they go
};

inline constexpr const char* kVerdictHeading = "Verdict";

/// It also fills up short rows. The tables below have been through it.
WordTable without_empty_columns(WordTable table);

/// Its names, by `short_names`.
void shorten_column(WordTable& table, size_t column, size_t width);

/// A line for each build: its time, verdict, memory and accuracy.
WordTable glance_table(const CaseReport& entry);
/// Each build's other figures.
WordTable builds_table(const CaseReport& entry);

/// A line for each of the first `most` of `rows`, one for the others, and one for the remainder.
/// The rows are all of a comparison's, or of a build's `alone`, pooled in any way.
WordTable rows_table(const Comparison& comparison, std::span<const OperatorRow> rows, size_t most);
/// The same with its empty columns, so that each has a known place.
WordTable rows_table_in_full(const Comparison& comparison, std::span<const OperatorRow> rows,
                             size_t most);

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

// The rows of a comparison gathered by type, module or repeated layer, and the steps from one total
// to the other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// One build in the form of a comparison. It has no candidate, and its rows have only a baseline.
Comparison alone(const Side& side, double tolerance);

inline bool is_alone(const Comparison& comparison) {
    return comparison.candidate.build == nullptr;
}

/// What a row adds to the total change, or to the time of a build alone.
double contribution_ms(const Comparison& comparison, const OperatorRow& row);

/// Rows as one: their times add, and the ratio is that of the sums. The verdict is not corrected
/// for any number of tests.
OperatorRow merge_rows(const Comparison& comparison, const std::vector<int>& rows,
                       const std::string& name);

enum class Breakdown : uint8_t { Node, Type, Module, Repeat, Phase };

/// As `--by` and the JSON report spell it.
std::string_view name_of(Breakdown by);

struct RowGroup {  // NOLINT(misc-no-recursion): as deep as a module path
    OperatorRow total;
    std::vector<int> rows;  ///< positions in the comparison
    std::vector<RowGroup> children;
    std::string path;  ///< of a module, whose `total` has only the last part as its name
};

/// The largest contribution first, or phases in running order. Verdicts are corrected for the
/// number of groups.
std::vector<RowGroup> break_down(const Comparison& comparison, Breakdown by);

/// The groups as one list in which each of the comparison's rows is counted once.
std::vector<OperatorRow> pooled_rows(const Comparison& comparison, Breakdown by);

/// Every group: each type, each layer that repeats, or each module at every depth.
std::vector<OperatorRow> every_group(const Comparison& comparison, Breakdown by);

struct WaterfallStep {
    enum class Kind : uint8_t { Total, Group, Others, Remainder };

    Kind kind = Kind::Group;
    std::string name;
    double from_ms = 0;
    double to_ms = 0;
    const RowGroup* group = nullptr;
};

/// The baseline's total, at most `most` groups, the others, the remainder and the candidate's
/// total. Each step starts where the one before it ends. A build alone starts from nothing.
std::vector<WaterfallStep> waterfall(const Comparison& comparison,
                                     const std::vector<RowGroup>& groups, size_t most);

}  // namespace opscope::profiler

// The tables and the conclusions of a profile that a study recorded.
#pragma once

#include "profiler/report/text_table.h"
#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

struct StudyTable {
    std::string title;
    std::string note;
    /// The builds that it compares, if it compares two.
    std::string baseline;
    std::string candidate;
    std::vector<Cells> rows;  ///< the first is the header
    std::string alignment;    ///< 'l' or 'r' for each column
    std::vector<int> cases;   ///< the id for each row below the header
    std::string conclusion;   ///< may be empty
    /// The geometric mean of the ratios, if it has two or more. The conclusion ends with it.
    std::optional<Estimate> mean;
};

struct StudyReport {
    std::string title;
    std::string about;
    std::vector<StudyTable> tables;
};

/// Nothing for a profile that is not a study's. Within a table, verdicts are corrected for the
/// number of its cases.
std::optional<StudyReport> study_report(const storage::Profile& profile, double tolerance);

std::string study_text(const StudyReport& report);

}  // namespace opscope::profiler

// Chooses what to compare in one profile or two, and gives the result as text or JSON.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "profiler/analysis/comparison.h"
#include "profiler/report/study_report.h"
#include "storage/traces/import.h"

namespace opscope::profiler {

struct OpenProfile {
    fs::path path;  ///< of the profile; for a trace, a temporary file of the same name
    storage::Profile profile;
    fs::path source = path;                         ///< the file that the user named
    std::shared_ptr<const TemporaryFolder> folder;  ///< which holds an imported trace
};

/// A profile, or a trace, which is imported for as long as the result or a copy of it lives.
OpenProfile open_profile(const fs::path& path, const storage::ImportProgress& progress = {});

struct ReportChoice {
    std::string baseline;   ///< by default the first build that has trials
    std::string candidate;  ///< by default every other; in a second file, the baseline's namesake
    std::optional<double> tolerance;  ///< by default the recording's
};

struct CaseReport {
    const storage::Case* model_case = nullptr;
    std::vector<Side> builds;
    std::vector<Comparison> comparisons;
};

/// Points into the profiles that it was made from.
struct Report {
    bool complete = true;
    double tolerance = 0;
    std::vector<std::string> failures;
    std::vector<std::string> warnings;
    std::vector<CaseReport> cases;
    std::string no_counters;           ///< why hardware counters were not read, if they were not
    std::optional<StudyReport> study;  ///< unless builds were chosen
};

Report make_report(const std::vector<OpenProfile>& files, const ReportChoice& choice);

/// Its own warnings, and one for being unfinished.
std::vector<std::string> profile_warnings(const OpenProfile& file);

/// One line for each build that was lost.
std::vector<std::string> profile_failures(const OpenProfile& file);

/// What limits a comparison between builds that were not recorded together.
std::vector<std::string> unpaired_warnings(const storage::Profile& before, const Side& baseline,
                                           const storage::Profile& after, const Side& candidate);

/// At most `rows` operators for each comparison, or else a study's tables. It has no warnings,
/// which go to standard error.
std::string report_text(const Report& report, size_t rows);
std::string report_json(const Report& report);

}  // namespace opscope::profiler

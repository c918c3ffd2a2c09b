// Chooses what to compare in one profile or two, and gives the result as text or JSON.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/gate_result.h"
#include "profiler/report/study_report.h"
#include "storage/traces/import.h"

namespace opscope::profiler {

struct OpenProfile {
    fs::path path;  ///< of the profile; for a trace, a temporary file of the same name
    storage::Profile profile;
    fs::path source = path;                         ///< the file that the user named
    std::shared_ptr<const TemporaryFolder> folder;  ///< which holds an imported trace
    /// The files that were pooled into it, if any were. Its path and its timelines are the first's.
    std::shared_ptr<const std::vector<OpenProfile>> parts;
};

/// A profile, or a trace, which is imported for as long as the result or a copy of it lives.
OpenProfile open_profile(const fs::path& path, const storage::ImportProgress& progress = {});

struct ReportChoice {
    std::string baseline;   ///< by default the first build that has trials
    std::string candidate;  ///< by default every other; in a second file, the baseline's namesake
    std::optional<double> tolerance;  ///< by default the recording's
    std::optional<double> drift;      ///< by default the usual one for what the sides are
    /// If not 0, so many files are the baseline's, and the rest are the candidate's.
    size_t baseline_files = 0;
    std::optional<Breakdown> by;  ///< how tables pool operators; by default as suits each
};

/// A share such as "3%" or "0.03", given for `flag`. None for an empty text.
std::optional<double> parse_allowance(const std::string& text, std::string_view flag);

struct Explanation;
struct Tuning;

struct CaseReport {
    const storage::Case* model_case = nullptr;
    std::vector<Side> builds;
    std::vector<Comparison> comparisons;
    std::vector<Comparison> singles;  ///< each build `alone`, if there is no comparison
    std::shared_ptr<const Explanation> explanation;
    std::shared_ptr<const Tuning> tuning;
};

/// Its comparisons, or else its builds alone.
inline const std::vector<Comparison>& sections_of(const CaseReport& entry) {
    return entry.comparisons.empty() ? entry.singles : entry.comparisons;
}

/// How the user named things, for the commands that a report suggests. A profile holds no paths,
/// so without these words a command has the model's base name and the shapes of its inputs.
struct Invocation {
    std::vector<std::string> files;         ///< as `view` takes them
    std::vector<std::string> model_words;   ///< the model of the only case, and its input flags
    std::string model;                      ///< the only one, whatever the number of cases
    std::vector<std::string> sample_words;  ///< the flags that give `tune` many real samples
    std::map<std::string, storage::Properties> keys;  ///< by the build's name
    bool is_remote = false;
};

/// Where a recording's time went.
struct Measuring {
    double wall_s = 0;
    double counted_s = 0;  ///< in the runs that enter a statistic
};

/// Points into the profiles that it was made from.
struct Report {
    bool complete = true;
    double tolerance = 0;
    std::vector<std::string> failures;
    std::vector<std::string> missing;   ///< what the first file has, and the second lacks
    std::vector<std::string> warnings;  ///< among them what is missing
    std::vector<CaseReport> cases;
    std::string no_counters;             ///< why hardware counters were not read, if they were not
    std::optional<StudyReport> study;    ///< unless builds were chosen
    std::optional<Measuring> measuring;  ///< of a single recording, if it says
    std::optional<Breakdown> by;
    std::optional<Invocation> invocation;           ///< without it, no command is suggested
    std::vector<const storage::Profile*> profiles;  ///< one for each side
    GateResult gates;                               ///< for whoever checks them to fill in
};

Report make_report(const std::vector<OpenProfile>& files, const ReportChoice& choice);

/// The comparison that matters most, or the first build alone. Null if no build has a trial.
const Comparison* lead_of(const Report& report);

/// Its own warnings, and one for being unfinished.
std::vector<std::string> profile_warnings(const OpenProfile& file);

/// One line for each build that was lost.
std::vector<std::string> profile_failures(const OpenProfile& file);

/// What limits a comparison of builds of these profiles.
std::vector<std::string> comparison_warnings(const Comparison& comparison,
                                             const storage::Profile& before,
                                             const storage::Profile& after);

struct ReportStyle {
    std::optional<size_t> rows;  ///< operators in a table; by default as many as the answer needs
    bool verbose = false;
    size_t width = 100;  ///< of text, in characters; 20 at the least
    bool colour = false;
};

/// The answer, or else a study's tables. It has no warnings, which go to standard error.
std::string report_text(const Report& report, const ReportStyle& style);
std::string report_json(const Report& report);

}  // namespace opscope::profiler

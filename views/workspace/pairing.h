// The open profiles, and two of their builds with all that the views need to know about them.
// Neither changes once it is made, so threads share them freely.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "profiler/analysis/headline.h"
#include "profiler/report/report.h"

namespace opscope::views {

struct Entry {
    const profiler::OpenProfile* file = nullptr;
    const storage::Case* model_case = nullptr;
    const storage::Build* build = nullptr;
    std::string case_title;  ///< as little as tells its case from the file's others
    std::string name;        ///< the build's, without a long start that all builds share
};

/// Positions among a library's entries.
struct Choice {
    int baseline = 0;
    int candidate = -1;  ///< -1 shows the baseline alone

    bool operator==(const Choice&) const = default;
};

class Library {
public:
    /// Throws if the files hold no build.
    explicit Library(std::vector<profiler::OpenProfile> files, std::optional<double> drift = {});
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    ~Library() = default;

    [[nodiscard]] const std::vector<profiler::OpenProfile>& files() const { return files_; }
    [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
    /// The allowance that the user set, if any.
    [[nodiscard]] std::optional<double> drift() const { return drift_; }
    /// Whether `later`, of another file, measured what `first` of the first file did.
    [[nodiscard]] bool are_counterparts(const storage::Case* first,
                                        const storage::Case* later) const {
        return counterparts_.contains({first, later});
    }
    [[nodiscard]] int position_of(const storage::Build* build) const;
    /// The build's name, with its file and its case where there are several.
    [[nodiscard]] std::string label_of(const Entry& entry) const;
    /// Without names, the pair of the first case that matters most. Throws if a name is not there.
    [[nodiscard]] Choice first_choice(const profiler::ReportChoice& names) const;
    /// The builds of the same names in another case, or else its first two.
    [[nodiscard]] Choice moved_to(const storage::Case& model_case, Choice choice) const;

private:
    [[nodiscard]] int most_urgent_against(int baseline) const;

    std::vector<profiler::OpenProfile> files_;
    std::optional<double> drift_;
    std::vector<Entry> entries_;
    std::set<std::pair<const storage::Case*, const storage::Case*>> counterparts_;
};

struct PairSide {
    Entry entry;
    std::string label;
    profiler::Summary summary;
    std::vector<int> row_of;  ///< by operator; -1 if it is in no row

    [[nodiscard]] const storage::Build& build() const { return *entry.build; }
};

struct PairAdvice {
    std::string sentence;
    std::vector<int> rows;  ///< in rising order
    std::string purpose;
    std::string command;  ///< empty if none would help
};

struct Pairing {
    std::shared_ptr<const Library> library;
    Choice choice;
    std::vector<PairSide> sides;  ///< the baseline, and the candidate if there is one
    profiler::Comparison comparison;
    std::string verdict;
    std::vector<std::string> warnings;
    std::vector<std::string> notes;
    std::vector<PairAdvice> advice;
    profiler::Breakdown by =
        profiler::Breakdown::Node;  ///< the grouping that a report would choose

    [[nodiscard]] bool alone() const { return sides.size() == 1; }
};

Pairing make_pairing(std::shared_ptr<const Library> library, Choice choice);

using profiler::operators_on;
using profiler::time_on;

/// The time of each of a side's operators. Those of one row add up to the time that it shows.
std::vector<double> operator_times(const Pairing& pairing, size_t side);

/// A row's name, type, times and verdict, one on each line.
std::string row_words(const Pairing& pairing, const profiler::OperatorRow& row);

}  // namespace opscope::views

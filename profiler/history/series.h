// Sorts a history's measurements into series, and works out what each was measured against.
#pragma once

#include <span>

#include "storage/history/history.h"

namespace opscope::profiler {

/// One measurement in its series. The entries must outlive it.
struct HistoryPoint {
    const storage::HistoryEntry* entry = nullptr;
    const storage::Measurement* measurement = nullptr;
    int commit = 0;   ///< its place in the series, from 1
    int base = 0;     ///< that of the commit that its baseline is, unless it has an anchor
    int anchor = -1;  ///< among the series' anchors
    int machine = 0;  ///< among the series' machines
};

/// A pinned build, or for unpaired times the machine.
struct Anchor {
    std::string name;
    int commit = -1;  ///< the place in the series that it is known to equal, if there is one
};

/// One case and build through the commits. Unpaired times make one series for each machine.
struct Series {
    std::string title;
    bool is_paired = false;
    std::vector<std::string> commits;  ///< after an empty name, for what came before the first
    std::vector<int> unmeasured;       ///< how many commits of the history lie just before each
    std::vector<HistoryPoint> points;  ///< in the order of their commits
    std::vector<Anchor> anchors;
    std::vector<std::string> machines;
    int missing_links = 0;  ///< baselines that are not in the series

    [[nodiscard]] int length() const { return static_cast<int>(commits.size()) - 1; }
};

/// Each after its parent, and otherwise in the order of adding.
std::vector<std::string> commits_in_order(std::span<const storage::HistoryEntry> entries);

/// Of the entries that belong to these commits.
std::vector<Series> series_of(std::span<const storage::HistoryEntry> entries,
                              std::span<const std::string> commits);

}  // namespace opscope::profiler

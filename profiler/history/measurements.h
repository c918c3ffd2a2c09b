// Takes what a history keeps out of a profile.
#pragma once

#include "profiler/report/report.h"
#include "storage/history/history.h"

namespace opscope::profiler {

/// Builds that differ only in their model or their worker are two commits, of which the first is
/// the baseline. If no two do, the others are measured against the first. `choice` overrides that.
/// A build without a partner gives unpaired times. What is left out gets a line in `warnings`.
std::vector<storage::Measurement> measurements_of(const OpenProfile& file,
                                                  const ReportChoice& choice,
                                                  std::vector<std::string>& warnings);

struct HistoryAddition {
    fs::path store;
    fs::path profile;
    /// Its commit, parent, reference, series and label. The first and the last default to the
    /// profile's own.
    storage::HistoryEntry entry;
    ReportChoice choice;
    bool keep_profile = true;
};

/// Gives the entry as it was saved.
storage::HistoryEntry add_profile(HistoryAddition addition, std::vector<std::string>& warnings);

}  // namespace opscope::profiler

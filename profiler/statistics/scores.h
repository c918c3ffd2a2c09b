// Two builds' scores on the same labelled samples, and how sure their difference is.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

/// Scores run from 0 to 1.
struct ScoreChange {
    std::string metric;
    int samples = 0;
    double baseline = 0;
    double candidate = 0;
    /// Of the candidate's less the baseline's: 95%. None from one sample.
    std::optional<Interval> interval;
};

double mean_score(std::span<const double> scores);

/// For each metric that both have.
std::vector<ScoreChange> compare_scores(const storage::Build& baseline,
                                        const storage::Build& candidate);

}  // namespace opscope::profiler

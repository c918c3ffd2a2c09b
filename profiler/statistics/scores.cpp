#include "profiler/statistics/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opscope::profiler {
namespace {

// Bonett and Price's interval for paired proportions: that of the mean, after one made-up sample on
// which each build wins outright. So samples that all agree do not claim that no other could
// differ.
Interval interval_of_mean(std::vector<double> differences) {
    const double seen = mean_score(differences);
    differences.insert(differences.end(), {-1, 1});
    const double centre = mean_score(differences);
    double squares = 0;
    for (const double difference : differences) {
        squares += (difference - centre) * (difference - centre);
    }
    const double half =
        kNormalCritical * std::sqrt(squares) / static_cast<double>(differences.size());
    return {std::clamp(centre - half, -1.0, seen), std::clamp(centre + half, seen, 1.0)};
}

}  // namespace

double mean_score(std::span<const double> scores) {
    return std::accumulate(scores.begin(), scores.end(), 0.0) /
           static_cast<double>(std::max<size_t>(scores.size(), 1));
}

std::vector<ScoreChange> compare_scores(const storage::Build& baseline,
                                        const storage::Build& candidate) {
    std::vector<ScoreChange> changes;
    for (const auto& [metric, before] : baseline.scores) {
        const auto after = candidate.scores.find(metric);
        if (after == candidate.scores.end() || after->second.size() != before.size()) {
            continue;
        }
        std::vector<double> differences(before.size());
        std::ranges::transform(after->second, before, differences.begin(), std::minus{});
        changes.push_back({metric, static_cast<int>(before.size()), mean_score(before),
                           mean_score(after->second)});
        if (before.size() > 1) {
            changes.back().interval = interval_of_mean(std::move(differences));
        }
    }
    return changes;
}

}  // namespace opscope::profiler

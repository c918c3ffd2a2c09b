#include "profiler/statistics/scores.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace opscope::profiler {
namespace {

Interval bootstrap_mean(const std::vector<double>& values) {
    constexpr size_t kMostDraws = 40'000'000;
    // NOLINTNEXTLINE(bugprone-random-generator-seed): the same file must give the same report
    std::mt19937_64 random;
    std::vector<double> means(std::clamp<size_t>(kMostDraws / values.size(), 1000, 10'000));
    for (double& mean : means) {
        for (size_t i = 0; i < values.size(); ++i) {
            mean += values[(random() >> 32U) * values.size() >> 32U];
        }
        mean /= static_cast<double>(values.size());
    }
    return {quantile(means, 0.025), quantile(means, 0.975)};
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
            changes.back().interval = bootstrap_mean(differences);
        }
    }
    return changes;
}

}  // namespace opscope::profiler

#include "profiler/statistics/text_scores.h"

#include <algorithm>
#include <cmath>

namespace opscope::profiler {
namespace {

constexpr const char* kLossScore = "nll";
// In nats. It stands for a divergence or a loss that is not finite, which a profile cannot hold.
constexpr double kMostNats = 100;

std::string against(const char* metric, size_t position) {
    return std::string(metric) + ":" + std::to_string(position);
}

double bounded(double nats) {
    return nats < kMostNats ? std::max(nats, 0.0) : kMostNats;
}

struct Prediction {
    std::span<const float> logits;
    std::vector<double> weights;  // the chances, before they are divided by their total
    double total = 0;
    double log_total = 0;  // what is taken from a logit to make it the logarithm of its chance
    size_t top = 0;

    void read(std::span<const float> row) {
        logits = row;
        top = std::ranges::max_element(row) - row.begin();
        weights.resize(row.size());
        total = 0;
        for (size_t i = 0; i < row.size(); ++i) {
            total += weights[i] = std::exp(static_cast<double>(row[i]) - row[top]);
        }
        log_total = std::log(total) + row[top];
    }

    [[nodiscard]] double divergence_of(const Prediction& other) const {
        double sum = 0;
        for (size_t i = 0; i < logits.size(); ++i) {
            if (weights[i] != 0) {
                sum += weights[i] * (static_cast<double>(logits[i]) - other.logits[i]);
            }
        }
        return bounded(sum / total - log_total + other.log_total);
    }
};

// Student's interval for the mean of the passages.
std::optional<Interval> interval_over(std::vector<double> samples) {
    const std::optional<Interval> ratios = estimate_paired({std::move(samples)}).interval;
    return ratios ? std::optional(Interval{std::log(ratios->low), std::log(ratios->high)})
                  : std::nullopt;
}

const std::vector<double>* samples_of(const storage::Build& build, const std::string& name) {
    const auto found = build.scores.find(name);
    return found == build.scores.end() || found->second.empty() ? nullptr : &found->second;
}

}  // namespace

bool is_text_score(std::string_view metric) {
    const std::string_view name = metric.substr(0, metric.find(':'));
    return name == kKlMetric || name == kSameTopMetric || name == kPerplexityMetric ||
           name == kLossScore;
}

void score_passage(std::span<const PassageLogits> builds, size_t vocabulary,
                   std::span<const int64_t> tokens) {
    const size_t rows = builds.front().values.size() / vocabulary;
    std::vector<Prediction> predictions(builds.size());
    std::vector<std::map<std::string, double>> sums(builds.size());
    for (size_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < builds.size(); ++i) {
            predictions[i].read(builds[i].values.subspan(row * vocabulary, vocabulary));
        }
        for (size_t i = 0; i < builds.size(); ++i) {
            const Prediction& own = predictions[i];
            if (!tokens.empty()) {
                sums[i][kLossScore] += bounded(own.log_total - own.logits[tokens[row]]);
            }
            for (size_t other = 0; other < builds.size(); ++other) {
                if (const size_t position = builds[other].position; other != i) {
                    sums[i][against(kKlMetric, position)] += predictions[other].divergence_of(own);
                    sums[i][against(kSameTopMetric, position)] +=
                        predictions[other].top == own.top && std::isfinite(own.total) ? 1 : 0;
                }
            }
        }
    }
    for (size_t i = 0; i < builds.size(); ++i) {
        for (const auto& [name, sum] : sums[i]) {
            (*builds[i].scores)[name].push_back(sum / static_cast<double>(rows));
        }
    }
}

std::vector<ScoreChange> compare_text_scores(const storage::Case& model_case,
                                             const storage::Build& baseline,
                                             const storage::Build& candidate) {
    const size_t position =
        std::ranges::find(model_case.builds, baseline.name, &storage::Build::name) -
        model_case.builds.begin();
    std::vector<ScoreChange> changes;
    for (const auto& [metric, ideal, most] :
         {std::tuple(kKlMetric, 0.0, kMostNats), std::tuple(kSameTopMetric, 1.0, 1.0)}) {
        if (const auto* samples = samples_of(candidate, against(metric, position))) {
            ScoreChange change{metric, static_cast<int>(samples->size()), ideal,
                               mean_score(*samples), interval_over(*samples)};
            if (change.interval) {
                change.interval = {std::max(change.interval->low, 0.0) - ideal,
                                   std::min(change.interval->high, most) - ideal};
            }
            changes.push_back(std::move(change));
        }
    }
    const auto* before = samples_of(baseline, kLossScore);
    const auto* after = samples_of(candidate, kLossScore);
    if (before != nullptr && after != nullptr && before->size() == after->size()) {
        std::vector<double> differences(before->size());
        std::ranges::transform(*after, *before, differences.begin(), std::minus{});
        const double base = *perplexity_of(baseline);
        ScoreChange change{kPerplexityMetric, static_cast<int>(before->size()), base,
                           *perplexity_of(candidate)};
        if (const auto logs = interval_over(std::move(differences))) {
            change.interval = {base * std::expm1(logs->low), base * std::expm1(logs->high)};
        }
        changes.push_back(std::move(change));
    }
    return changes;
}

std::optional<double> perplexity_of(const storage::Build& build) {
    const auto* losses = samples_of(build, kLossScore);
    return losses == nullptr ? std::nullopt : std::optional(std::exp(mean_score(*losses)));
}

}  // namespace opscope::profiler

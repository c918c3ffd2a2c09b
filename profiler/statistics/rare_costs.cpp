#include "profiler/statistics/rare_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profiler/statistics/timings.h"

namespace opscope::profiler {
namespace {

constexpr double kTail = 0.01;

// A build that was decided early, or failed, has the first of the other's trials.
std::span<const storage::Trial> shared_trials(const BuildPair& pair, const storage::Build& build) {
    return std::span(build.trials)
        .first(pair.paired ? std::min(pair.baseline->trials.size(), pair.candidate->trials.size())
                           : build.trials.size());
}

Estimate estimate_between(const BuildPair& pair, const TrialLogs& before, TrialLogs after,
                          TrialLogs (*reduce)(TrialLogs)) {
    if (!pair.paired) {
        return estimate_unpaired(reduce(before), reduce(after), pair.drift);
    }
    if (before.logs.size() != after.logs.size()) {
        return {};
    }
    std::ranges::transform(after.logs, before.logs, after.logs.begin(), std::minus{});
    return estimate_paired(reduce(after));
}

// A build's counted runs, trial by trial.
class CountedRuns {
public:
    CountedRuns(const BuildPair& pair, const storage::Build& build) : design_(design_of(build)) {
        for (const storage::Trial& trial : shared_trials(pair, build)) {
            std::vector<double> own;
            for (const storage::Burst& burst : trial.bursts) {
                if (is_counted(build, burst)) {
                    std::ranges::transform(
                        burst.latency_ns, std::back_inserter(own),
                        [](int64_t ns) { return std::max(static_cast<double>(ns), 1.0); });
                }
            }
            if (!own.empty()) {
                std::ranges::sort(own);
                all_.insert(all_.end(), own.begin(), own.end());
                trials_.push_back(std::move(own));
            }
        }
        std::ranges::sort(all_);
    }

    [[nodiscard]] const std::vector<double>& sorted() const { return all_; }

    // By the delta method. The mean of each trial's logarithm would lose a stall that few trials
    // meet.
    [[nodiscard]] TrialLogs log_mean() const {
        TrialLogs sample = averages(
            [](const std::vector<double>& runs) { return std::reduce(runs.begin(), runs.end()); });
        const double mean = std::reduce(all_.begin(), all_.end()) / count();
        for (double& value : sample.logs) {
            value = std::log(mean) + value / mean - 1;
        }
        return sample;
    }

    [[nodiscard]] double share_above(double ns) const { return count_above(all_, ns) / count(); }

    [[nodiscard]] TrialLogs shares_above(double ns) const {
        return averages([&](const std::vector<double>& runs) { return count_above(runs, ns); });
    }

private:
    [[nodiscard]] double count() const { return std::max(static_cast<double>(all_.size()), 1.0); }

    static double count_above(const std::vector<double>& sorted, double ns) {
        return static_cast<double>(sorted.end() - std::ranges::upper_bound(sorted, ns));
    }

    // Their mean is the average over all runs, and each deviates by its share in that one's error.
    template <typename Sum>
    [[nodiscard]] TrialLogs averages(const Sum& sum_of) const {
        const double average = sum_of(all_) / count();
        TrialLogs sample{.design = design_};
        for (const std::vector<double>& runs : trials_) {
            const double excess = sum_of(runs) - average * static_cast<double>(runs.size());
            sample.logs.push_back(average + excess * static_cast<double>(trials_.size()) / count());
        }
        return sample;
    }

    Design design_;
    std::vector<std::vector<double>> trials_;
    std::vector<double> all_;
};

// Where `holds` turns false, between two positive numbers.
template <typename Holds>
double turning_point(double inside, double outside, const Holds& holds) {
    for (int step = 0; step < 36; ++step) {
        const double middle = std::sqrt(inside * outside);
        (holds(middle) ? inside : outside) = middle;
    }
    return inside;
}

// Mood's test with trials as units: once the candidate's times are divided by the true ratio, both
// builds have the same share of their runs in their common tail.
Estimate test_tails(const CountedRuns& before, const CountedRuns& after, double ratio) {
    const double shortest = std::min(before.sorted().front(), after.sorted().front() / ratio) / 2;
    const double longest = std::max(before.sorted().back(), after.sorted().back() / ratio);
    const double edge = turning_point(shortest, longest, [&](double ns) {
        return before.share_above(ns) + after.share_above(ns * ratio) >= 2 * kTail;
    });
    return estimate_unpaired(before.shares_above(edge), after.shares_above(edge * ratio), 0);
}

}  // namespace

Estimate BuildPair::mean() const {
    return estimate_between(*this, CountedRuns(*this, *baseline).log_mean(),
                            CountedRuns(*this, *candidate).log_mean(),
                            [](TrialLogs sample) { return sample; });
}

Estimate BuildPair::p99() const {
    const CountedRuns before(*this, *baseline);
    const CountedRuns after(*this, *candidate);
    if (static_cast<double>(std::min(before.sorted().size(), after.sorted().size())) < 1 / kTail) {
        return {};
    }
    const double ratio = quantile(after.sorted(), 1 - kTail) / quantile(before.sorted(), 1 - kTail);
    const Estimate centre = test_tails(before, after, ratio);
    Estimate estimate{
        .ratio = ratio, .trials = centre.trials, .enough_trials = centre.enough_trials};

    // The interval is the ratios that the test does not reject.
    constexpr double kFar = 1e4;
    const auto is_plausible = [&](double tried) {
        return test_tails(before, after, tried).p_value >= kLevel;
    };
    if (is_plausible(ratio / kFar) || is_plausible(ratio * kFar)) {
        return estimate;
    }
    const auto reach = [&](double outside) {
        return std::hypot(std::log(turning_point(ratio, outside, is_plausible) / ratio),
                          std::log1p(drift));
    };
    const double below = reach(ratio / kFar);
    estimate.interval = {ratio * std::exp(-below), ratio * std::exp(reach(ratio * kFar))};
    // A gate asks about the lower end.
    estimate.error = below / kNormalCritical;
    estimate.freedom = 1e6;
    return estimate;
}

Estimate BuildPair::cold_start() const {
    const auto starts = [&](const storage::Build& build) {
        TrialLogs sample{.design = design_of(build)};
        for (const storage::Trial& trial : shared_trials(*this, build)) {
            if (trial.load_ns > 0) {
                sample.logs.push_back(std::log(static_cast<double>(trial.load_ns) +
                                               static_cast<double>(trial.first_run_ns)));
            }
        }
        return sample;
    };
    return estimate_between(*this, starts(*baseline), starts(*candidate), trimmed);
}

}  // namespace opscope::profiler

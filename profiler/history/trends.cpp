#include "profiler/history/trends.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {
namespace {

using storage::Reading;

struct QuantityRule {
    std::string_view name;
    double alarms;  // its share of `kFalseAlarms`
    bool up_is_worse;
};

constexpr auto kQuantities = std::to_array<QuantityRule>({{"time", 0.84, true},
                                                          {"memory", 0.03, true},
                                                          {"score", 0.03, false},
                                                          {"sqnr", 0.01, false},
                                                          {"outputs", 0.01, true},
                                                          {"operator", 0.08, true}});

const QuantityRule& rule_of(Quantity quantity) {
    return kQuantities[static_cast<size_t>(quantity)];
}

// One quantity's reading at each point of a series, or null.
struct Track {
    Quantity quantity = Quantity::Time;
    std::string name;
    std::vector<const Reading*> readings;
};

std::vector<Track> tracks_of(const Series& series) {
    std::map<std::pair<Quantity, std::string_view>, std::vector<const Reading*>> found;
    for (size_t i = 0; i < series.points.size(); ++i) {
        for (const Reading& reading : series.points[i].measurement->readings) {
            const auto* rule = std::ranges::find(kQuantities, reading.kind, &QuantityRule::name);
            if (rule != kQuantities.end()) {
                const auto quantity = static_cast<Quantity>(rule - kQuantities.begin());
                auto& readings = found[{quantity, reading.name}];
                readings.resize(series.points.size());
                readings[i] = &reading;
            }
        }
    }
    std::vector<Track> tracks;
    tracks.reserve(found.size());
    for (auto& [key, readings] : found) {
        tracks.push_back({key.first, std::string(key.second), std::move(readings)});
    }
    return tracks;
}

class TrendFinder {
public:
    TrendFinder(Series series, const HistoryChoice& choice, double false_alarms)
        : trend_{std::move(series)},
          tracks_(tracks_of(trend_.series)),
          tolerance_(choice.tolerance),
          // The allowance is for the difference of two recordings.
          drift_(std::log1p(choice.drift.value_or(kRecordingDrift)) / kNormalCritical /
                 std::numbers::sqrt2),
          false_alarms_(false_alarms) {
        std::vector<double> times;
        for (const HistoryPoint& point : points()) {
            times.push_back(point.measurement->readings[0].candidate);
        }
        usual_ms_ = median(times);
    }

    Trend find() && {
        for (const Track& track : tracks_) {
            if (track.quantity == Quantity::Operator) {
                look_at_operator(track);
                continue;
            }
            trend_.courses.push_back(course_of(track));
            for (const Change& change : finder_of(track).find()) {
                trend_.findings.push_back(
                    {track.quantity, track.name, change,
                     (change.size > 0) == rule_of(track.quantity).up_is_worse});
            }
        }
        for (Finding& finding : trend_.findings) {
            std::ranges::stable_sort(finding.operators, std::greater{},
                                     [](const OperatorChange& op) { return std::abs(op.share); });
        }
        std::ranges::stable_sort(trend_.findings, {},
                                 [](const Finding& finding) { return finding.change.first; });
        return std::move(trend_);
    }

private:
    [[nodiscard]] const std::vector<HistoryPoint>& points() const { return trend_.series.points; }

    // What an operator's time is a share of.
    [[nodiscard]] double run_ms(size_t point) const {
        return points()[point].measurement->readings[0].baseline.value_or(usual_ms_);
    }

    [[nodiscard]] double least_of(const Track& track) const {
        switch (track.quantity) {
            case Quantity::Time: return std::log1p(tolerance_);
            case Quantity::Memory: return std::log1p(std::max(tolerance_, 0.02));
            case Quantity::Score: return 0.005;
            case Quantity::Sqnr: return 1;
            case Quantity::Operator: return tolerance_ / 4;
            case Quantity::Outputs: break;
        }
        // 60 dB, or 1 dB more than a quantized build's usual distance from its reference.
        std::vector<double> distances;
        distances.reserve(track.readings.size());
        for (const Reading* reading : track.readings) {
            distances.push_back(reading == nullptr ? 0 : reading->candidate);
        }
        return std::max(1e-3, 0.12 * quantile(distances, 0.25));
    }

    // Its value and its error. An operator that neither build has takes no time.
    [[nodiscard]] std::optional<std::pair<double, double>> value_at(const Track& track,
                                                                    size_t point) const {
        const Reading* reading = track.readings[point];
        const bool is_operator = track.quantity == Quantity::Operator;
        if (reading == nullptr) {
            return is_operator && points()[point].measurement->readings.back().kind == "operator"
                       ? std::optional(std::pair(0.0, 0.0))
                       : std::nullopt;
        }
        const double drift = trend_.series.is_paired ? 0 : drift_;
        if (track.quantity == Quantity::Time || track.quantity == Quantity::Memory) {
            // Memory does not depend on what else the machine is doing.
            return std::pair(std::log(reading->candidate / reading->baseline.value_or(1)),
                             std::hypot(reading->error / reading->candidate,
                                        track.quantity == Quantity::Time ? drift : drift / 10));
        }
        const double unit = is_operator ? run_ms(point) : 1;
        return std::pair(
            (reading->candidate - reading->baseline.value_or(0)) / unit,
            std::hypot(reading->error, is_operator ? drift * reading->candidate : 0) / unit);
    }

    [[nodiscard]] ChangeFinder finder_of(const Track& track) const {
        const double least = least_of(track);
        const double smallest_error = least / (track.quantity == Quantity::Time ? 50 : 10);
        std::vector<Observation> observations;
        std::vector<bool> is_tied(trend_.series.anchors.size());
        for (size_t i = 0; i < points().size(); ++i) {
            const HistoryPoint& point = points()[i];
            const auto value = value_at(track, i);
            if (!value) {
                continue;
            }
            Observation next{point.commit,  point.base,   point.anchor,
                             point.machine, value->first, std::max(value->second, smallest_error)};
            // A pinned build that is a commit of the series has that commit's level.
            if (point.anchor >= 0 && !is_tied[point.anchor]) {
                is_tied[point.anchor] = true;
                if (const int commit = trend_.series.anchors[point.anchor].commit; commit >= 0) {
                    observations.push_back({commit, 0, next.anchor, next.machine, 0, next.error});
                }
            }
            observations.push_back(next);
        }
        const auto namesakes = std::ranges::count(tracks_, track.quantity, &Track::quantity);
        const QuantityRule& rule = rule_of(track.quantity);
        const bool is_timed =
            track.quantity == Quantity::Time || track.quantity == Quantity::Operator;
        return {std::move(observations),
                trend_.series.length(),
                {false_alarms_ * rule.alarms / static_cast<double>(namesakes), least,
                 rule.up_is_worse, is_timed && !trend_.series.is_paired}};
    }

    [[nodiscard]] Course course_of(const Track& track) const {
        Course course{track.quantity, track.name};
        std::vector<double> of_commits(trend_.series.commits.size());
        std::map<int, double> of_anchors;
        for (size_t i = 0; i < points().size(); ++i) {
            const HistoryPoint& point = points()[i];
            const auto value = value_at(track, i);
            course.levels.emplace_back();
            of_commits[point.commit] = of_commits[point.base];
            if (!value) {
                continue;
            }
            if (point.anchor >= 0 && !of_anchors.contains(point.anchor)) {
                const int commit = trend_.series.anchors[point.anchor].commit;
                // One that comes later and is no commit goes on from where the course stands.
                const bool joins = point.commit > 1 && trend_.series.is_paired;
                const double unknown = joins ? of_commits[point.base] - value->first : 0;
                of_anchors[point.anchor] = commit >= 0 ? of_commits[commit] : unknown;
            }
            of_commits[point.commit] = value->first + (point.anchor < 0 ? of_commits[point.base]
                                                                        : of_anchors[point.anchor]);
            course.levels.back() = of_commits[point.commit];
        }
        return course;
    }

    [[nodiscard]] OperatorChange operator_change(const Track& track, const Change& change) const {
        const size_t first =
            std::ranges::lower_bound(points(), change.first, {}, &HistoryPoint::commit) -
            points().begin();
        const bool has_own_baseline = points()[first].anchor < 0 || first == 0;
        const size_t source = has_own_baseline ? first : first - 1;
        const Reading* reading = track.readings[source];
        double before = 0;
        if (reading != nullptr) {
            before = has_own_baseline ? reading->baseline.value_or(0) : reading->candidate;
        }
        const Reading* any = *std::ranges::find_if(
            track.readings, [](const Reading* other) { return other != nullptr; });
        return {track.name, any->type, change.size, before / run_ms(source) * run_ms(first),
                change.size * run_ms(first)};
    }

    // Gives the places of the total's changes that the operator has a part in.
    std::vector<Change> share_in_total(const Track& track, const ChangeFinder& finder,
                                       const std::vector<Change>& own) {
        std::vector<Finding*> totals;
        std::vector<Change> places;
        for (Finding& finding : trend_.findings) {
            if (finding.quantity == Quantity::Time) {
                totals.push_back(&finding);
                places.push_back(finding.change);
            }
        }
        for (const Change& change : own) {
            if (std::ranges::none_of(totals, [&](auto* f) { return f->change.overlaps(change); })) {
                places.push_back(change);
            }
        }
        const std::vector<Change> parts = finder.measure(places);
        const double threshold = normal_threshold(0.025 / static_cast<double>(tracks_.size()));
        std::vector<Change> shared;
        for (size_t i = 0; i < totals.size(); ++i) {
            // A sliver of the total is named only if it would be a finding on its own.
            const bool is_own =
                std::ranges::any_of(own, [&](const Change& c) { return c.overlaps(parts[i]); });
            const double sliver = is_own ? 0 : 0.02 * std::abs(totals[i]->change.size);
            if (std::abs(parts[i].size) > std::max(threshold * parts[i].error, sliver)) {
                totals[i]->operators.push_back(operator_change(track, parts[i]));
                shared.push_back(parts[i]);
            }
        }
        return shared;
    }

    void look_at_operator(const Track& track) {
        const ChangeFinder finder = finder_of(track);
        const std::vector<Change> own = finder.find();
        const std::vector<Change> shared = share_in_total(track, finder, own);
        bool is_named = !shared.empty();
        for (const Change& change : own) {
            const OperatorChange op = operator_change(track, change);
            if (std::abs(op.change_ms) < tolerance_ * op.before_ms ||
                std::ranges::any_of(shared, [&](const Change& c) { return c.overlaps(change); })) {
                continue;
            }
            is_named = true;
            const auto twin = std::ranges::find_if(trend_.findings, [&](const Finding& other) {
                return other.quantity == Quantity::Operator && other.change.first == change.first &&
                       other.change.last == change.last;
            });
            Finding& finding = twin != trend_.findings.end()
                                   ? *twin
                                   : trend_.findings.emplace_back(Finding{
                                         Quantity::Operator, "", {change.first, change.last}});
            finding.operators.push_back(op);
            finding.change.size += change.size;
            finding.change.error = std::hypot(finding.change.error, change.error);
            // Time that has only moved between operators, as by a new name, is no worse.
            finding.is_worse = finding.change.size >= least_of(track);
        }
        if (is_named) {
            trend_.courses.push_back(course_of(track));
        }
    }

    Trend trend_;
    std::vector<Track> tracks_;  // the operators come last
    double tolerance_;
    double drift_;
    double false_alarms_;
    double usual_ms_ = 0;
};

}  // namespace

std::string_view name_of(Quantity quantity) {
    return rule_of(quantity).name;
}

HistoryReport analyze_history(std::vector<storage::HistoryEntry> entries,
                              const HistoryChoice& choice) {
    HistoryReport report{
        std::make_shared<const std::vector<storage::HistoryEntry>>(std::move(entries)), choice};
    const std::vector<std::string> commits = commits_in_order(*report.entries);
    report.older_commits = commits.size() - std::min(commits.size(), choice.last);
    report.commits.assign(commits.begin() + static_cast<ptrdiff_t>(report.older_commits),
                          commits.end());
    std::vector<Series> all = series_of(*report.entries, report.commits);
    // Each series may raise false alarms in proportion to its length.
    double lengths = 0;
    for (const Series& series : all) {
        lengths += series.length();
    }
    const double parallel = std::max(1.0, lengths / static_cast<double>(report.commits.size()));
    for (Series& series : all) {
        report.trends.push_back(
            TrendFinder(std::move(series), choice, kFalseAlarms / parallel).find());
    }
    return report;
}

bool has_recent_regression(const HistoryReport& report, size_t count) {
    const auto recent = std::span(report.commits).last(std::min(count, report.commits.size()));
    return std::ranges::any_of(report.trends, [&](const Trend& trend) {
        return std::ranges::any_of(trend.findings, [&](const Finding& finding) {
            return finding.is_worse &&
                   std::ranges::count(recent, trend.series.commits[finding.change.last]) > 0;
        });
    });
}

}  // namespace opscope::profiler

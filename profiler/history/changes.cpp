// Weighted least squares, where a change is a regressor. The change over the commits from s + 1 to
// t is the difference of two ramps, one that rises up to t and one that rises up to s. So the
// products of all ramps with each other and with the values serve every place and length.
#include "profiler/history/changes.h"

#include <algorithm>
#include <boost/math/distributions/normal.hpp>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "profiler/statistics/statistics.h"

namespace opscope::profiler {
namespace {

using Evidence = ChangeFinder::Evidence;

// Against a pinned build, two machines may see ratios whose logarithms differ by about this share.
constexpr double kMachineEffect = 0.3;
// In squared standard errors: how much better than a step a drift must fit, having two ends to fit.
constexpr double kDriftHandicap = 6;
constexpr size_t kMostChanges = 100;

// A few trials give a rough error, and one that is small by chance would raise an alarm.
void pool_errors(std::vector<Observation>& observations) {
    std::map<int, std::vector<double>> by_machine;
    std::vector<double> all;
    for (const Observation& next : observations) {
        by_machine[next.machine].push_back(next.error);
        all.push_back(next.error);
    }
    constexpr size_t kEnough = 5;
    const double overall = median(all);
    std::map<int, double> usual;
    for (const auto& [machine, errors] : by_machine) {
        usual[machine] = errors.size() < kEnough ? overall : median(errors);
    }
    for (Observation& next : observations) {
        const double typical = usual[next.machine];
        next.error = std::max(next.error, std::hypot(0.5 * next.error, std::sqrt(0.75) * typical));
    }
}

// How much more neighbours differ than their errors say. A drift does not show in it, and a step is
// an outlier. Made-up neighbours that agree with their errors keep it near 1 in a short history.
double excess_scatter(const std::vector<Observation>& observations) {
    constexpr size_t kMadeUp = 5;
    constexpr size_t kReach = 3;
    constexpr double kMedianDeviate = 0.6745;
    std::vector<double> deviates;
    for (size_t i = 1; i < observations.size(); ++i) {
        for (size_t lag = 1; lag <= kReach; ++lag) {
            // Against an anchor a drift adds up, so only the nearest neighbour is free of it.
            const Observation& b = observations[i];
            const Observation& a = observations[i - (b.anchor < 0 ? std::min(lag, i) : 1)];
            if (a.anchor == b.anchor && (a.anchor < 0 || a.machine == b.machine)) {
                deviates.push_back(std::abs(b.value - a.value) / std::hypot(a.error, b.error));
            }
        }
    }
    std::vector<double> padded = deviates;
    padded.insert(padded.end(), kMadeUp * kReach, kMedianDeviate);
    const double limit = 4 * median(padded) / kMedianDeviate;
    double squares = kMadeUp * kReach;
    double count = squares;
    for (const double deviate : deviates) {
        squares += deviate <= limit ? deviate * deviate : 0;
        count += deviate <= limit ? 1 : 0;
    }
    // Once the errors are shown to be too small, all rests on this estimate, which has an error
    // too.
    const double scatter = std::sqrt(squares / count);
    return scatter * (1 + std::clamp(3 * (scatter - 1), 0.0, 2 / std::sqrt(count / kReach)));
}

double& cell(Evidence& evidence, size_t row, size_t column) {
    return evidence.information[row * evidence.size + column];
}

double weight_of(const Observation& observation) {
    return 1 / (observation.error * observation.error);
}

void add_link(Evidence& evidence, const Observation& link) {
    const double weight = weight_of(link);
    cell(evidence, link.commit, link.commit) += weight;
    cell(evidence, link.base, link.base) += weight;
    cell(evidence, link.commit, link.base) -= weight;
    cell(evidence, link.base, link.commit) -= weight;
    evidence.score[link.commit] += weight * link.value;
    evidence.score[link.base] -= weight * link.value;
}

// Takes out what a level that these observations share could explain. `shares` says how much of
// each goes into its estimate, and `doubt` is the variance that it has beforehand.
void forget_level(Evidence& evidence, std::span<const Observation> group, std::span<double> shares,
                  double doubt) {
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    const double gain = 1 / (total + 1 / doubt);
    double sum = 0;
    for (size_t i = 0; i < group.size(); ++i) {
        sum += shares[i] * group[i].value;
        for (size_t j = 0; j < group.size(); ++j) {
            cell(evidence, group[i].commit, group[j].commit) -= gain * shares[i] * shares[j];
        }
    }
    for (size_t i = 0; i < group.size(); ++i) {
        evidence.score[group[i].commit] -= gain * shares[i] * sum;
        shares[i] *= 1 - gain * total;
    }
}

// Each stay on one machine may be off by a share of the last value before it.
void add_anchor(Evidence& evidence, const std::vector<Observation>& group) {
    std::vector<double> shares;
    for (const Observation& next : group) {
        shares.push_back(weight_of(next));
        cell(evidence, next.commit, next.commit) += shares.back();
        evidence.score[next.commit] += shares.back() * next.value;
    }
    for (size_t begin = 0, end = 0; begin < group.size(); begin = end) {
        while (end < group.size() && group[end].machine == group[begin].machine) {
            ++end;
        }
        if (const double off = begin == 0 ? 0 : kMachineEffect * group[begin - 1].value; off != 0) {
            forget_level(evidence, std::span(group).subspan(begin, end - begin),
                         std::span(shares).subspan(begin, end - begin), off * off);
        }
    }
    forget_level(evidence, group, shares, INFINITY);
}

// From levels to steps, by sums from the end, and from steps to ramps, by sums from the start. Each
// of the `size` rows has `width` values.
void levels_to_ramps(double* rows, size_t size, size_t width) {
    for (size_t i = (size - 1) * width; i-- > 0;) {
        rows[i] += rows[i + width];
    }
    std::fill_n(rows, width, 0.0);
    for (size_t i = width; i < size * width; ++i) {
        rows[i] += rows[i - width];
    }
}

struct Place {
    size_t before = 0;
    size_t last = 0;

    bool operator==(const Place&) const = default;
};

// A set of changes, and the evidence that they leave unexplained.
class StepFit {
public:
    explicit StepFit(const Evidence& evidence) : whole_(&evidence), left_(evidence) {}

    [[nodiscard]] const std::vector<Place>& places() const { return places_; }
    [[nodiscard]] const Evidence& left() const { return left_; }

    /// False if nothing that is left speaks of it.
    bool add(Place place) {
        const std::vector<double> column = column_of(left_, place);
        const double information = column[place.last] - column[place.before];
        if (!(information > left_.least_information)) {
            return false;
        }
        update(column, -1 / information, score_of(left_, place));
        places_.push_back(place);
        return true;
    }

    void remove(size_t index) {
        const Solution solution = solve();
        std::vector<double> column(left_.size);
        for (size_t i = 0; i < places_.size(); ++i) {
            const std::vector<double> own = column_of(*whole_, places_[i]);
            for (size_t k = 0; k < column.size(); ++k) {
                column[k] += own[k] * solution.inverse[i][index];
            }
        }
        update(column, 1 / solution.inverse[index][index], solution.slopes[index]);
        places_.erase(places_.begin() + static_cast<ptrdiff_t>(index));
    }

    [[nodiscard]] std::vector<Change> changes() const {
        const Solution solution = solve();
        std::vector<Change> all;
        for (size_t i = 0; i < places_.size(); ++i) {
            const auto [before, last] = places_[i];
            const double scale = static_cast<double>(last - before) * whole_->unit;
            all.push_back({static_cast<int>(before + 1), static_cast<int>(last),
                           scale * solution.slopes[i], scale * std::sqrt(solution.inverse[i][i])});
        }
        return all;
    }

    /// The squared standard errors that it explains, less a price for each change.
    [[nodiscard]] double merit(double price) const {
        const Solution solution = solve();
        double sum = 0;
        for (size_t i = 0; i < places_.size(); ++i) {
            const bool is_drift = places_[i].last - places_[i].before > 1;
            sum += solution.slopes[i] * score_of(*whole_, places_[i]) - price -
                   (is_drift ? kDriftHandicap : 0);
        }
        return sum;
    }

private:
    struct Solution {
        std::vector<std::vector<double>> inverse;  // of the changes' information
        std::vector<double> slopes;
    };

    static double score_of(const Evidence& evidence, Place place) {
        return evidence.score[place.last] - evidence.score[place.before];
    }

    static std::vector<double> column_of(const Evidence& evidence, Place place) {
        std::vector<double> column(evidence.size);
        for (size_t k = 0; k < evidence.size; ++k) {
            column[k] = evidence.information[place.last * evidence.size + k] -
                        evidence.information[place.before * evidence.size + k];
        }
        return column;
    }

    void update(const std::vector<double>& column, double gain, double score) {
        for (size_t i = 0; i < left_.size; ++i) {
            left_.score[i] += gain * column[i] * score;
            for (size_t k = 0; k < left_.size; ++k) {
                cell(left_, i, k) += gain * column[i] * column[k];
            }
        }
    }

    // By Gauss and Jordan. `add` has seen to it that every pivot is positive.
    [[nodiscard]] Solution solve() const {
        const size_t count = places_.size();
        Solution solution{.slopes = std::vector<double>(count)};
        std::vector<std::vector<double>>& m = solution.inverse;
        for (const Place row : places_) {
            const std::vector<double> column = column_of(*whole_, row);
            m.emplace_back();
            for (const Place other : places_) {
                m.back().push_back(column[other.last] - column[other.before]);
            }
        }
        for (size_t p = 0; p < count; ++p) {
            const double pivot = std::exchange(m[p][p], 1);
            std::ranges::for_each(m[p], [&](double& value) { value /= pivot; });
            for (size_t i = 0; i < count; ++i) {
                const double factor = i == p ? 0 : std::exchange(m[i][p], 0);
                for (size_t k = 0; k < count; ++k) {
                    m[i][k] -= factor * m[p][k];
                }
            }
        }
        for (size_t i = 0; i < count; ++i) {
            for (size_t k = 0; k < count; ++k) {
                solution.slopes[i] += m[i][k] * score_of(*whole_, places_[k]);
            }
        }
        return solution;
    }

    const Evidence* whole_;
    Evidence left_;
    std::vector<Place> places_;
};

class Search {
public:
    // Long places overlap so much that each may have a larger share of the false alarms. Nine
    // tenths of those go to changes for the worse. The simulation in the tests fixes `kPlaces`.
    Search(const Evidence& evidence, const Sensitivity& sensitivity)
        : evidence_(&evidence), least_(sensitivity.least / 4 / evidence.unit) {
        constexpr double kPlaces = 140.0 * kAlarmHorizon;
        constexpr int kLongest = 12;
        for (int length = 0; length <= kLongest; ++length) {
            const double chance =
                sensitivity.false_alarms * std::pow(std::max(length, 1), 1.5) / kPlaces;
            const double worse = std::pow(normal_threshold(0.9 * chance), 2);
            const double better = std::pow(normal_threshold(0.1 * chance), 2);
            limits_.push_back(sensitivity.up_is_worse ? Limits{worse, better}
                                                      : Limits{better, worse});
        }
    }

    // A drift may take the place of two steps that lie close, and steps may cut a drift into
    // stairs. So it starts once from each.
    [[nodiscard]] std::vector<Change> run() const {
        if (!best_place(*evidence_, {}, evidence_->size)) {
            return {};
        }
        StepFit any(*evidence_);
        StepFit steps_first(*evidence_);
        grow(steps_first, 1);
        settle(any);
        settle(steps_first);
        const double price = limits_[1].up;
        return (any.merit(price) > steps_first.merit(price) ? any : steps_first).changes();
    }

private:
    struct Limits {
        double up = 0;  // in squared standard errors
        double down = 0;
    };

    // Drifts may not overlap, or two large ones could stand for their small difference.
    [[nodiscard]] std::optional<Place> best_place(const Evidence& left,
                                                  std::span<const Place> taken,
                                                  size_t longest) const {
        std::vector<bool> drifts(left.size);
        for (const auto [before, last] : taken) {
            for (size_t commit = before + 1; commit <= last; ++commit) {
                drifts[commit] = drifts[commit] || last - before > 1;
            }
        }
        std::vector<double> own(left.size);
        for (size_t i = 0; i < left.size; ++i) {
            own[i] = left.information[i * left.size + i];
        }
        std::optional<Place> best;
        double most = 0;
        for (size_t last = 1, room = 0; last < left.size; ++last) {
            room = drifts[last] ? 0 : room + 1;
            for (size_t length = 1; length <= std::clamp<size_t>(room, 1, longest); ++length) {
                const size_t before = last - length;
                const double score = left.score[last] - left.score[before];
                const double information =
                    own[last] + own[before] - 2 * left.information[last * left.size + before];
                const Limits& limits = limits_[std::min(length, limits_.size() - 1)];
                if (score * score > (score > 0 ? limits.up : limits.down) * information &&
                    information > left.least_information &&
                    std::abs(score) * static_cast<double>(length) >= least_ * information) {
                    const double gain =
                        score * score / information - (length > 1 ? kDriftHandicap : 0);
                    if (gain > most) {
                        most = gain;
                        best = {before, last};
                    }
                }
            }
        }
        return best;
    }

    void grow(StepFit& explanation, size_t longest) const {
        while (explanation.places().size() < kMostChanges) {
            const std::optional<Place> place =
                best_place(explanation.left(), explanation.places(), longest);
            if (!place || !explanation.add(*place)) {
                return;
            }
        }
    }

    // Each change in turn must be the best that the others leave room for, or it moves or goes.
    void settle(StepFit& explanation) const {
        constexpr int kMostPasses = 4;
        std::vector<Place> before{Place{}};
        for (int pass = 0; pass < kMostPasses && explanation.places() != before; ++pass) {
            before = explanation.places();
            grow(explanation, evidence_->size);
            for (size_t turns = explanation.places().size(); turns > 0; --turns) {
                explanation.remove(0);
                if (const auto place =
                        best_place(explanation.left(), explanation.places(), evidence_->size)) {
                    explanation.add(*place);
                }
            }
        }
    }

    const Evidence* evidence_;
    double least_;
    std::vector<Limits> limits_;  // by length
};

// A regression, its revert and its return fit as a steep drift less one step, though neither size
// ever was. So a step against a drift cuts it, if each of the drift's commits matters alone.
std::vector<Change> cut_at_reversals(std::vector<Change> places, double least) {
    for (size_t i = 0; i < places.size(); ++i) {
        const Change drift = places[i];
        const double slope = drift.size / (drift.last - drift.first + 1);
        const auto reversal = std::ranges::find_if(places, [&](const Change& other) {
            return other.is_step() && other.overlaps(drift) && other.size * slope < 0;
        });
        if (drift.is_step() || std::abs(slope) < least || reversal == places.end()) {
            continue;
        }
        const int cut = reversal->first;
        places.erase(places.begin() + static_cast<ptrdiff_t>(i--));
        for (const auto& [first, last] : {std::pair(drift.first, cut - 1), {cut + 1, drift.last}}) {
            if (first <= last) {
                places.push_back({first, last, slope * (last - first + 1)});
            }
        }
    }
    return places;
}

}  // namespace

double normal_threshold(double chance) {
    return quantile(complement(boost::math::normal(), chance));
}

ChangeFinder::ChangeFinder(std::vector<Observation> observations, int commits,
                           Sensitivity sensitivity)
    : sensitivity_(sensitivity) {
    const size_t size = commits + 1;
    evidence_ = {size, std::vector<double>(size * size), std::vector<double>(size)};
    if (observations.empty()) {
        return;
    }
    pool_errors(observations);
    const double scatter = excess_scatter(observations);
    const double smallest = std::ranges::min(observations, {}, &Observation::error).error;
    evidence_.unit = smallest * (sensitivity.errors_are_guessed ? scatter : std::max(scatter, 1.0));
    std::map<int, std::vector<Observation>> by_anchor;
    for (Observation& next : observations) {
        next.value /= evidence_.unit;
        next.error /= smallest;
        next.anchor < 0 ? add_link(evidence_, next) : by_anchor[next.anchor].push_back(next);
    }
    for (const auto& [anchor, group] : by_anchor) {
        add_anchor(evidence_, group);
    }
    levels_to_ramps(evidence_.score.data(), size, 1);
    levels_to_ramps(evidence_.information.data(), size, size);
    for (size_t row = 0; row < size; ++row) {
        levels_to_ramps(&cell(evidence_, row, 0), size, 1);
    }
    evidence_.least_information = 1e-11 * std::max(1e2, std::ranges::max(evidence_.information));
}

std::vector<Change> ChangeFinder::find() const {
    std::vector<Change> all = Search(evidence_, sensitivity_).run();
    if (all.size() > 1) {
        all = measure(cut_at_reversals(std::move(all), sensitivity_.least));
    }
    std::ranges::sort(all, {}, [](const Change& c) { return std::pair(c.first, c.last); });
    std::vector<Change> found;
    bool is_gathering = false;
    for (const Change& next : all) {
        const bool is_small = std::abs(next.size) < sensitivity_.least;
        if (is_small && is_gathering && next.size * found.back().size > 0) {
            Change& sum = found.back();
            sum = {sum.first, std::max(sum.last, next.last), sum.size + next.size,
                   std::hypot(sum.error, next.error)};
        } else {
            found.push_back(next);
        }
        is_gathering = is_small;
    }
    std::erase_if(found,
                  [&](const Change& c) { return !(std::abs(c.size) >= sensitivity_.least); });
    return found;
}

std::vector<Change> ChangeFinder::measure(std::span<const Change> places) const {
    StepFit explanation(evidence_);
    std::vector<bool> known;
    for (const Change& place : places) {
        known.push_back(explanation.add(
            {static_cast<size_t>(place.first - 1), static_cast<size_t>(place.last)}));
    }
    const std::vector<Change> fitted = explanation.changes();
    std::vector<Change> all;
    for (size_t i = 0, next = 0; i < places.size(); ++i) {
        all.push_back(known[i] ? fitted[next++]
                               : Change{places[i].first, places[i].last, 0, INFINITY});
    }
    return all;
}

}  // namespace opscope::profiler

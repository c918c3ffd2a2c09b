#include "profiler/bisect/search.h"

#include <algorithm>
#include <set>

namespace opscope::profiler {
namespace {

constexpr int kMostAttempts = 4;

class Bisector {
public:
    Bisector(double threshold, const StepMeasure& measure)
        : limit_(1 + threshold), lead_(1 + search_tolerance(threshold)), measure_(&measure) {}

    SearchResult run(int count) && {
        BisectStep step{0, count - 1};
        result_.overall = decide(step)->front();
        if (is_worth_following(result_.overall)) {
            narrow(0, count - 1, result_.overall);
        } else if (!is_cleared(result_.overall)) {
            result_.slowdowns.push_back({Slowdown::Kind::Undecided, step, result_.overall});
        }
        std::ranges::stable_sort(result_.slowdowns, {},
                                 [](const Slowdown& found) { return found.step.after; });
        result_.skipped.assign(skipped_.begin(), skipped_.end());
        return std::move(result_);
    }

private:
    [[nodiscard]] static bool is_sure(const Estimate& change) {
        return change.interval && change.enough_trials && change.interval->low > 1;
    }
    [[nodiscard]] bool is_cleared(const Estimate& change) const {
        return change.interval && change.enough_trials && change.interval->high < limit_;
    }
    // Following in vain costs only time, so the best guess decides where more time did not.
    [[nodiscard]] bool is_worth_following(const Estimate& change) const {
        return change.ratio > lead_;
    }
    [[nodiscard]] bool is_decided(const Estimate& change, bool confirms) const {
        return is_cleared(change) ||
               (is_sure(change) && change.ratio > (confirms ? limit_ : lead_));
    }

    // Once one half of a slower range is cleared, the other is the one to look into.
    [[nodiscard]] bool are_decided(const std::vector<Estimate>& changes,
                                   const BisectStep& step) const {
        if (!step.middle) {
            return is_decided(changes[0], step.confirms);
        }
        return is_cleared(changes[1]) || is_cleared(changes[2]) ||
               (is_decided(changes[1], false) && is_decided(changes[2], false));
    }
    [[nodiscard]] bool is_suspect(const Estimate& half, const Estimate& other) const {
        return is_worth_following(half) || (is_cleared(other) && !is_cleared(half));
    }

    // Repeats the step, with more time, until all that it was to tell is clear.
    std::optional<std::vector<Estimate>> decide(BisectStep& step) const {
        for (;; ++step.attempt) {
            std::optional<std::vector<Estimate>> changes = (*measure_)(step);
            if (!changes || step.attempt + 1 == kMostAttempts || are_decided(*changes, step)) {
                return changes;
            }
        }
    }

    [[nodiscard]] std::optional<int> middle_of(int before, int after) const {
        std::optional<int> best;
        const auto distance = [&](int revision) { return std::abs(2 * revision - before - after); };
        for (int revision = before + 1; revision < after; ++revision) {
            if (!skipped_.contains(revision) && (!best || distance(revision) < distance(*best))) {
                best = revision;
            }
        }
        return best;
    }

    // The steps that led here were chosen for looking slow, so only a new one may give the verdict.
    bool confirm(int before, int after, Slowdown::Kind kind) {
        BisectStep step{.before = before, .after = after, .confirms = true};
        const Estimate change = decide(step)->front();
        if (is_sure(change) && change.ratio > limit_) {
            result_.slowdowns.push_back({kind, step, change});
            return true;
        }
        if (!is_sure(change) && !is_cleared(change)) {
            result_.slowdowns.push_back({Slowdown::Kind::Undecided, step, change});
            return true;
        }
        if (change.verdict == Verdict::Slower && kind == Slowdown::Kind::Regression) {
            result_.slowdowns.push_back({Slowdown::Kind::Smaller, step, change});
        }
        return false;
    }

    // Whether it has accounted for the range's slowdown.
    // NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the range
    bool narrow(int before, int after, const Estimate& whole) {
        while (const std::optional<int> middle = middle_of(before, after)) {
            BisectStep step{before, after, middle};
            const std::optional<std::vector<Estimate>> changes = decide(step);
            if (!changes) {
                skipped_.insert(*middle);
                continue;
            }
            const Estimate& early = changes->at(1);
            const Estimate& late = changes->at(2);
            const bool in_early = is_suspect(early, late) && narrow(before, *middle, early);
            const bool in_late = is_suspect(late, early) && narrow(*middle, after, late);
            return in_early || in_late ||
                   (std::max(whole.ratio, changes->front().ratio) > limit_ &&
                    confirm(before, after, Slowdown::Kind::Spread));
        }
        return confirm(before, after, Slowdown::Kind::Regression);
    }

    double limit_;
    double lead_;
    const StepMeasure* measure_;
    std::set<int> skipped_;
    SearchResult result_;
};

}  // namespace

SearchResult search_slowdowns(int count, double threshold, const StepMeasure& measure) {
    return Bisector(threshold, measure).run(count);
}

}  // namespace opscope::profiler

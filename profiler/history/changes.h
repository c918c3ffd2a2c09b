// Finds steps and drift in one quantity over a row of commits. docs/history.md gives the method.
#pragma once

#include <span>
#include <vector>

namespace opscope::profiler {

/// The level of a commit, less that of an earlier commit or of an anchor. Commits count from 1,
/// and 0 is what came before the first.
struct Observation {
    int commit = 0;
    int base = 0;     ///< the earlier commit, unless there is an anchor
    int anchor = -1;  ///< a level that is not known but stays: a pinned build, or a machine's speed
    int machine = 0;
    double value = 0;
    double error = 0;  ///< its standard error, which must be positive
};

/// A change that is spread evenly over the commits from `first` to `last`.
struct Change {
    int first = 0;
    int last = 0;
    double size = 0;
    double error = 0;

    [[nodiscard]] bool is_step() const { return first == last; }
    [[nodiscard]] bool overlaps(const Change& other) const {
        return first <= other.last && other.first <= last;
    }
};

/// The stated rates of false alarms are for so many commits.
inline constexpr int kAlarmHorizon = 200;

struct Sensitivity {
    /// The chance of any change being found where there is none, if one looks after every commit.
    double false_alarms = 0;
    double least = 0;  ///< the smallest change that matters
    bool up_is_worse = true;
    /// Whether the errors are only an allowance, which a calm history may bring down.
    bool errors_are_guessed = false;
};

class ChangeFinder {
public:
    /// The observations are in the order of their commits, none of which is beyond `commits`.
    ChangeFinder(std::vector<Observation> observations, int commits, Sensitivity sensitivity);

    /// In the order of their commits. Small steps that add up to one that matters come as a drift.
    [[nodiscard]] std::vector<Change> find() const;

    /// The sizes of changes at these places, fitted together. One that the observations say nothing
    /// of has the size 0 and an infinite error.
    [[nodiscard]] std::vector<Change> measure(std::span<const Change> places) const;

    /// What the observations say of each commit's level, added up so that any change takes a few
    /// look-ups.
    struct Evidence {
        size_t size = 0;
        std::vector<double> information;  ///< size × size
        std::vector<double> score;
        double unit = 1;               ///< of the values, which are scaled to keep the sums small
        double least_information = 0;  ///< anything less is rounding
    };

private:
    Evidence evidence_;
    Sensitivity sensitivity_;
};

/// The standard errors that a normal deviate exceeds, on one side, with this chance.
double normal_threshold(double chance);

}  // namespace opscope::profiler

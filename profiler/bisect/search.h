// Narrows a slowdown down to the revisions that brought it. docs/bisect.md gives the rules.
#pragma once

#include <functional>
#include <vector>

#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

/// One paired recording, of the two ends of a range and perhaps of a revision between them.
struct BisectStep {
    int before = 0;
    int after = 0;
    std::optional<int> middle;
    int attempt = 0;        ///< each has twice the time of the one before
    bool confirms = false;  ///< whether it only has to confirm what other steps have proposed
};

/// The whole range's change, and then each half's. None if the middle does not build or run.
using StepMeasure = std::function<std::optional<std::vector<Estimate>>(const BisectStep&)>;

struct Slowdown {
    enum class Kind : uint8_t {
        Regression,  ///< no revision that can be measured lies between its ends
        Smaller,     ///< likewise, but it is below the threshold
        Spread,      ///< the range is slower by the threshold, and no one revision in it is
        Undecided,
    };

    Kind kind = Kind::Regression;
    BisectStep step;  ///< whose recording shows it
    Estimate change;
};

struct SearchResult {
    Estimate overall;
    std::vector<Slowdown> slowdowns;  ///< in the order of their last revisions
    std::vector<int> skipped;         ///< sorted
};

/// The tolerance of the steps that search. It lies below the threshold, so that a range that is
/// "the same" surely holds no regression.
inline double search_tolerance(double threshold) {
    return threshold * 2 / 3;
}

/// Over the revisions from 0 to `count` - 1, for slowdowns by the share `threshold` or more.
SearchResult search_slowdowns(int count, double threshold, const StepMeasure& measure);

}  // namespace opscope::profiler

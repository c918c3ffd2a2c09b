// What a median hides: the mean, the 99th percentile and the cold start of one build over
// another's.
#pragma once

#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

/// None of the estimates has a verdict yet.
struct BuildPair {
    const storage::Build* baseline = nullptr;
    const storage::Build* candidate = nullptr;
    bool paired = false;
    double drift = 0;  ///< as for `estimate_unpaired`

    /// Of all runs that count, disturbed or not: a long run is the likeliest to be disturbed.
    [[nodiscard]] Estimate mean() const;
    /// It takes a hundred runs a side, and its interval enough of them to tell two tails apart.
    [[nodiscard]] Estimate p99() const;
    /// Loading, and the first run.
    [[nodiscard]] Estimate cold_start() const;
};

}  // namespace opscope::profiler

// The search of `tune`: times, sensitivities, and then a bisection along the efficient mixes.
#pragma once

#include "profiler/tune/evaluator.h"

namespace opscope::profiler {

/// Tells what the work is at, and how far it is from 0 to 1.
using TuneProgress = std::function<void(const std::string& stage, double fraction)>;

/// How many batches the time allows for, if each is run so often. At least `fewest`.
size_t batches_within(double seconds, double runs, double run_ms, size_t fewest);

struct Found {
    Tuning tuning;
    Picks picks;  ///< empty if no mix is faster within the budget
    std::vector<std::string> warnings;
};

Found search_mixes(const TuneRequest& request, Evaluator& evaluator, const SampleSplit& samples,
                   const TuneProgress& on_progress);

}  // namespace opscope::profiler

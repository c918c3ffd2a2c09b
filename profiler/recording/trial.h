// One trial: a fresh instance of each build, run in interleaved rounds.
#pragma once

#include <functional>

#include "profiler/recording/build_runner.h"
#include "profiler/recording/schedule.h"

namespace opscope::profiler {

/// Does a step for each build that goes on, in random order. One whose worker fails drops out.
using ForEachBuild = std::function<void(const std::function<void(BuildRunner&)>&)>;

struct TrialResult {
    std::vector<storage::TrialRecord> records;
    double seconds_in_rounds = 0;
};

/// Also adds the trial to each runner's build.
TrialResult run_trial(int number, const TrialShape& shape, const ForEachBuild& for_each);

}  // namespace opscope::profiler

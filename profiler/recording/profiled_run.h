// A worker's account of one profiled run, checked, and what each operator took in it.
#pragma once

#include "profiler/protocol/protocol.h"
#include "storage/timeline/activity.h"

namespace opscope::profiler {

struct ProfiledRun {
    int run = 0;  ///< counted through the trial
    int64_t latency_ns = 0;
    std::vector<storage::Event> events;
    std::shared_ptr<const std::vector<storage::Activity>> gpu_labels;  ///< of its whole burst
    std::vector<int64_t> gpu_numbers;  ///< five for each activity, until a run is chosen to be kept

    bool lost_records = false;  ///< in any run of the burst
    [[nodiscard]] std::vector<storage::Activity> activities() const;
};

/// The runs of a reply to `run` but the first `dropped`, numbered from `number` on.
std::vector<ProfiledRun> profiled_runs(const Json& reply, size_t operators, int number,
                                       int dropped);

/// An operator that had work on a GPU takes the time of that, and any other that of its events.
/// Where records were lost, only the runs that have the most of an operator's count for it.
std::vector<int64_t> operator_medians(std::span<const ProfiledRun> runs, size_t operators);

/// Adds the reply's lost and untimed records to the figures of those names.
void count_lost_records(const Json& reply, storage::Figures& counts);

}  // namespace opscope::profiler

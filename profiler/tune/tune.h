// Finds the fastest mix of arithmetic that keeps a budget of error, and confirms it by a recording.
#pragma once

#include "profiler/recording/recorder.h"
#include "profiler/report/tuning.h"
#include "profiler/request/text_data.h"

namespace opscope::profiler {

inline constexpr double kTuneSeconds = 120;

struct TuneRequest {
    /// Of one model, its data, and the build in which it will run. Its seconds are for all the
    /// work.
    RecordRequest recording;
    TextSource text;
    Budget budget;
    fs::path save;         ///< for the tuned model, if not empty
    fs::path save_recipe;  ///< likewise
};

/// The profile has the builds `original` and `tuned`, and a `Tuning`. The other files are written
/// only if that is `met`.
RecordOutcome tune(const TuneRequest& request, const std::atomic<bool>& cancel,
                   const std::function<void(const Progress&)>& on_progress);

}  // namespace opscope::profiler

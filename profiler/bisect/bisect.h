// Finds the model or the commit that made a model slower, by paired recordings.
#pragma once

#include "profiler/bisect/git_range.h"
#include "profiler/bisect/search.h"
#include "profiler/recording/recorder.h"
#include "profiler/report/report.h"

namespace opscope::profiler {

struct BisectRequest {
    /// One experiment with one build, which every revision gets. Its models are the revisions, the
    /// oldest first. With commits it has at most one, which is the path in each checkout.
    RecordRequest recording;
    std::string good;  ///< empty for a list of models
    std::string bad;
    std::string command;
    double slower = 0.03;
};

/// The time of a step's first attempt, unless the user gives one.
inline constexpr double kStepSeconds = 5;

struct BisectResult {
    std::vector<Revision> revisions;
    double slower = 0;
    SearchResult search;
    std::map<int, std::string> skipped;  ///< with the reasons
    fs::path folder;                     ///< of the steps' profiles and the builds' logs
    int recordings = 0;                  ///< that it rests on

    [[nodiscard]] fs::path profile_of(const BisectStep& step) const;
    /// The earliest of that kind, or null.
    [[nodiscard]] const Slowdown* first(Slowdown::Kind kind) const;
};

/// Under `recording.resume`, the steps that an earlier call with this request finished are not
/// repeated. Throws if `cancel` is set.
BisectResult bisect(const BisectRequest& request, const std::atomic<bool>& cancel,
                    const std::function<void(const Progress&)>& on_progress);

/// It ends with at most `rows` operators of each regression.
std::string bisect_text(const BisectResult& result, const ReportStyle& style);
std::string bisect_json(const BisectResult& result);

}  // namespace opscope::profiler

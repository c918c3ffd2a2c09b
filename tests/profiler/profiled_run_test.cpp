#include "profiler/recording/profiled_run.h"

#include "profiler/launch/worker.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

// Three operators, whose events on the host take 900 ns each. Label 2 is a call.
std::vector<int64_t> medians_of(std::vector<std::vector<int64_t>> activities, int dropped = 0) {
    activities.emplace(activities.begin());  // the run that only warms up
    const Json labels{{{"kind", "kernel"}, {"name", "a"}, {"stream", 7}},
                      {{"kind", "kernel"}, {"name", "b"}, {"stream", 8}},
                      {{"kind", "api"}, {"name", "launch"}}};
    const std::vector<int64_t> events{0, 0, 900, 1, 900, 900, 2, 1800, 900};
    const Json reply{
        {"latency_ns", std::vector(activities.size(), 3000)},
        {"events", std::vector(activities.size(), events)},
        {"gpu", {{"labels", labels}, {"activities", activities}, {"dropped", dropped}}}};
    return operator_medians(profiled_runs(reply, 3, 0, 1), 3);
}

TEST(ProfiledRun, OverlappingKernelsCountOnceAndCallsNotAtAll) {
    EXPECT_THAT(
        medians_of({{0, 0,  200, 10, -1,  1,   0,  120, 50, -1, 0, 0,  100, 40, -1, 1,    0, 125,
                     5, -1, 2,   1,  900, 300, -1, 0,   2,  50, 7, -1, 0,   -1, 0,  5000, -1}}),
        ElementsAre(70 + 10, 900, 7));
}

TEST(ProfiledRun, RunsThatLostAnOperatorsRecordsDoNotCountForIt) {
    const std::vector<int64_t> whole{0, 0, 0, 10, -1, 0, 0, 20, 10, -1, 0, 1, 40, 5, -1};
    const std::vector<int64_t> partial{0, 0, 0, 10, -1};
    EXPECT_THAT(medians_of({partial, whole, partial}, 4), ElementsAre(20, 5, 900));
    EXPECT_THAT(medians_of({partial, whole, partial}, 0), ElementsAre(10, 900, 900));
}

TEST(ProfiledRun, WhatDoesNotExistIsRefused) {
    for (const std::vector<int64_t>& bad : std::vector<std::vector<int64_t>>{{3, 0, 0, 1, -1},
                                                                             {0, 3, 0, 1, -1},
                                                                             {0, 0, 0, -1, -1},
                                                                             {0, 0, 0, 1, 1},
                                                                             {0, 0, 0, 1}}) {
        EXPECT_THROW(medians_of({bad}), WorkerFailure);
    }
}

}  // namespace
}  // namespace opscope::profiler

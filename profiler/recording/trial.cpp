#include "profiler/recording/trial.h"

#include <sched.h>

#include <algorithm>

#include "common/clock.h"

namespace opscope::profiler {
namespace {

enum class Profiling : uint8_t { Never, ByTurns, Always };

class Rounds {
public:
    Rounds(const TrialShape& shape, const ForEachBuild& for_each)
        : shape_(shape), for_each_(&for_each) {
        for_each([&](BuildRunner& runner) {
            movable_ = movable_ && runner.is_movable();
            on_gpu_ = on_gpu_ || runner.spec().uses_gpu();
            latency_only_ = runner.is_latency_only();
        });
    }

    void run() {
        if (latency_only_ || shape_.profiled_runs) {
            run_part(Profiling::Never, 1);
            if (shape_.profiled_runs > 0) {
                run_round(true, *shape_.profiled_runs);
            }
        } else if (on_gpu_) {  // once CUPTI has attached itself, it slows every launch
            run_part(Profiling::Never, 2);
            run_part(Profiling::Always, 2);
        } else {
            run_part(Profiling::ByTurns, 1);
        }
    }

private:
    // One of so many equal parts of the trial. It ends as near to its time as it can.
    void run_part(Profiling profiling, int parts) {
        const int step = profiling == Profiling::ByTurns ? 2 : 1;
        const int64_t start = now_ns();
        for (int done = 0; done < shape_.most_rounds / parts; ++done) {
            const double spent = seconds_since(start);
            if (done >= shape_.least_rounds / parts && done % step == 0 &&
                spent * (1 + 0.5 * step / done) > shape_.seconds / parts) {
                return;
            }
            // Some bursts have a second run, which tells whether the first needs dropping.
            const bool probes = !shape_.warms_up && shape_.most_rounds >= 6 && done % 12 / 2 == 1;
            run_round(
                profiling == Profiling::ByTurns ? done % 2 == 1 : profiling == Profiling::Always,
                std::max(shape_.runs, probes ? 2 : 1));
        }
    }

    void run_round(bool profiled, int runs) {
        BurstOrder order{round_++, profiled, runs, shape_.warms_up};
        // Cores differ in speed from moment to moment, so single threads share one: the one that
        // the kernel has just found free for the recorder.
        if (const int cpu = sched_getcpu(); movable_ && cpu >= 0) {
            order.cpu = cpu;
        }
        (*for_each_)([&](BuildRunner& runner) { runner.run_burst(order); });
    }

    TrialShape shape_;
    const ForEachBuild* for_each_;
    bool movable_ = true;
    bool on_gpu_ = false;
    bool latency_only_ = false;
    int round_ = 0;
};

}  // namespace

TrialResult run_trial(int number, const TrialShape& shape, const ForEachBuild& for_each) {
    // The processes start side by side, and load one by one, since loading is timed.
    for_each([](BuildRunner& runner) { runner.instances().launch(); });
    for_each([](BuildRunner& runner) { runner.start_instance(); });
    for_each([&](BuildRunner& runner) { runner.begin_trial(number); });
    const int64_t start = now_ns();
    Rounds(shape, for_each).run();
    TrialResult result{.seconds_in_rounds = seconds_since(start)};
    for_each([&](BuildRunner& runner) {
        result.records.push_back(runner.end_trial());
        runner.build().trials.push_back(result.records.back().trial);
    });
    return result;
}

}  // namespace opscope::profiler

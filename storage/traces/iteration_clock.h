// When each iteration really ends, since a device may run several iterations behind its host.
#pragma once

#include <vector>

#include "storage/traces/iterations.h"

namespace opscope::storage {

struct TimedRun {
    Window window;           ///< from the host's start to the end of all its work
    int64_t latency_ns = 0;  ///< less its wait for the iteration before it
};

/// Takes events in the spool's order, each with its iteration as `Iterations::at` numbers them.
class IterationClock {
public:
    IterationClock(const Iterations& iterations, size_t tracks);

    void add_call(int iteration, const RawEvent& event);
    void add_launch(int iteration, const RawEvent& event);
    void add_device_work(int iteration, const RawEvent& event, bool launched);

    /// For a device's work whose launch is not in the trace.
    [[nodiscard]] int iteration_of(const RawEvent& work) const;
    /// One for each iteration that counts. No moment is in two latencies.
    [[nodiscard]] std::vector<TimedRun> runs() const;

private:
    struct Progress {
        int64_t end_ns = 0;
        int64_t free_ns = 0;  ///< when its streams had finished the work that no run counts
    };
    struct Stream {
        uint64_t last_link = 0;  ///< of its latest work with a launch
        int64_t uncounted_end_ns = 0;
    };

    const Iterations* iterations_;
    std::vector<Progress> progress_;  ///< by iteration
    /// The highest correlation id of each iteration that has launches, in rising order.
    std::vector<std::pair<uint64_t, int>> last_links_;
    uint64_t first_link_ = 0;
    int64_t first_launch_ns_ = 0;
    std::vector<Stream> streams_;  ///< by track
    int64_t device_end_ns_ = 0;
};

}  // namespace opscope::storage

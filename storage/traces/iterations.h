// Finds the iterations of a trace, says which of them count as runs, and groups those into trials.
#pragma once

#include <string>
#include <vector>

#include "storage/traces/trace.h"

namespace opscope::storage {

struct Iterations {
    std::vector<Window> windows;  ///< of the host's work: at least one, in order of their start
    std::string source;           ///< how they were found, in a word or a name
    bool marked = false;          ///< whether ranges gave them, each of which is most of one
    std::vector<bool> marks;      ///< by label: those ranges
    int track = -1;               ///< the thread that they were found on
    /// By track: other ranks, and threads with iterations of their own. Their work is not counted.
    std::vector<bool> other_tracks;
    std::vector<int64_t> stated_ns;  ///< the latencies, if an export of ours gives them
    int64_t first_run_ns = 0;        ///< of a cold run that was set aside
    std::vector<int> run_numbers;    ///< by iteration, once any is set aside
    int uncounted = 0;

    /// The latest iteration to have begun: -1 before the first, and `size()` after the last's end.
    [[nodiscard]] int at(int64_t time_ns) const;
    [[nodiscard]] int size() const { return static_cast<int>(windows.size()); }

    /// Leaves the iterations out of the statistics. One at least must remain.
    void set_aside(const std::vector<int>& iterations);
    /// An iteration's place among those that count, or -1.
    [[nodiscard]] int run_of(int iteration) const;
    [[nodiscard]] int runs() const { return size() - uncounted; }

    /// Neighbours are alike, so a trial is a stretch of runs.
    [[nodiscard]] int trials() const;
    [[nodiscard]] int first_of_trial(int number) const;
    [[nodiscard]] int trial_of(int run) const;
};

Iterations find_iterations(Trace& trace);

}  // namespace opscope::storage

#include "storage/traces/iterations.h"

#include <algorithm>

#include "storage/traces/landmarks.h"
#include "storage/traces/loop.h"
#include "storage/traces/ranks.h"

namespace opscope::storage {
namespace {

constexpr int kMostTrials = 32;

// It is set against the longest of the others, so that a cost that recurs is never taken for it.
void set_cold_run_aside(Iterations& found, bool known_to_be_cold) {
    int first = 0;
    while (found.run_of(first) < 0) {
        ++first;
    }
    int64_t longest_ns = 0;
    for (int i = first + 1; i < found.size(); ++i) {
        longest_ns = std::max(longest_ns, length_of(found.windows[i]));
    }
    const int64_t first_ns = length_of(found.windows[first]);
    if (known_to_be_cold ? found.runs() > 1
                         : found.runs() >= 4 && first_ns - longest_ns > longest_ns / 2) {
        found.first_run_ns = first_ns;
        found.set_aside({first});
    }
}

}  // namespace

int Iterations::at(int64_t time_ns) const {
    const auto next = std::ranges::upper_bound(windows, time_ns, {}, &Window::begin_ns);
    return time_ns > windows.back().end_ns && next == windows.end()
               ? size()
               : static_cast<int>(next - windows.begin()) - 1;
}

void Iterations::set_aside(const std::vector<int>& iterations) {
    run_numbers.resize(windows.size());
    for (const int iteration : iterations) {
        run_numbers[iteration] = -1;
    }
    int count = 0;
    for (int& number : run_numbers) {
        number = number < 0 ? -1 : count++;
    }
    uncounted = size() - count;
}

int Iterations::run_of(int iteration) const {
    if (iteration < 0 || iteration >= size()) {
        return -1;
    }
    return run_numbers.empty() ? iteration : run_numbers[iteration];
}

int Iterations::trials() const {
    return std::min(runs(), kMostTrials);
}

int Iterations::first_of_trial(int number) const {
    return static_cast<int>(int64_t{runs()} * number / trials());
}

int Iterations::trial_of(int run) const {
    return static_cast<int>(((run + int64_t{1}) * trials() - 1) / runs());
}

Iterations find_iterations(Trace& trace) {
    auto [found, kind] = find_landmarks(trace);
    found.marks.resize(trace.labels().size());
    found.other_tracks.resize(trace.tracks().size());
    if (kind == Landmark::Export) {
        return found;
    }
    add_other_ranks(trace, found);
    if (kind != Landmark::Profiler && kind != Landmark::None) {
        cover_the_loop(trace, kind, found);
    }
    set_cold_run_aside(found, trace.starts_cold && kind == Landmark::Profiler);
    return found;
}

}  // namespace opscope::storage

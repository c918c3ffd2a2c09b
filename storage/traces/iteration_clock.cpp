#include "storage/traces/iteration_clock.h"

#include <algorithm>
#include <utility>

namespace opscope::storage {

IterationClock::IterationClock(const Iterations& iterations, size_t tracks)
    : iterations_(&iterations), streams_(tracks) {
    for (const Window& window : iterations.windows) {
        progress_.push_back({window.end_ns});
    }
}

// The host has gone on once the next iteration begins, whatever another thread still does.
void IterationClock::add_call(int iteration, const RawEvent& event) {
    if (iteration >= 0 && iteration < iterations_->size()) {
        const int64_t limit_ns = iteration + 1 < iterations_->size()
                                     ? iterations_->windows[iteration + 1].begin_ns
                                     : kLatestNs;
        int64_t& end_ns = progress_[iteration].end_ns;
        end_ns = std::max(end_ns, std::min(window_of(event).end_ns, limit_ns));
    }
}

void IterationClock::add_launch(int iteration, const RawEvent& event) {
    if (last_links_.empty()) {
        first_link_ = event.link;
        first_launch_ns_ = event.start_ns;
    } else if (event.link < last_links_.back().first) {
        return;
    } else if (last_links_.back().second == iteration) {
        last_links_.pop_back();
    }
    last_links_.emplace_back(event.link, iteration);
}

void IterationClock::add_device_work(int iteration, const RawEvent& event, bool launched) {
    Stream& stream = streams_[event.track];
    const int64_t end_ns = window_of(event).end_ns;
    stream.last_link = launched ? event.link : stream.last_link;
    if (iterations_->run_of(iteration) < 0) {
        stream.uncounted_end_ns = end_ns;
        return;
    }
    Progress& progress = progress_[iteration];
    const int64_t free_ns = std::min(std::exchange(stream.uncounted_end_ns, 0), event.start_ns);
    progress = {std::max(progress.end_ns, end_ns), std::max(progress.free_ns, free_ns)};
    device_end_ns_ = std::max(device_end_ns_, end_ns);
}

// A process numbers its launches in order, so the known ones around an id show where it belongs.
int IterationClock::iteration_of(const RawEvent& work) const {
    const int by_time = iterations_->at(work.start_ns);
    const uint64_t done = streams_[work.track].last_link;
    const bool in_order = work.link > done && work.link >> 32U == first_link_ >> 32U;
    if (in_order && done == 0 && work.link < first_link_ && work.start_ns > first_launch_ns_ &&
        iterations_->size() > 1) {
        return -1;  // it was already in the queue when the trace began
    }
    const auto next = std::ranges::lower_bound(last_links_, std::pair(work.link, 0));
    if (in_order && work.link > first_link_ && next != last_links_.end() &&
        next->second < by_time) {
        return next->second;
    }
    // The host's last iteration has ended, and the device is still working through its queue.
    constexpr int64_t kQueuedNs = 100'000;
    return by_time == iterations_->size() && work.start_ns <= device_end_ns_ + kQueuedNs
               ? by_time - 1
               : by_time;
}

std::vector<TimedRun> IterationClock::runs() const {
    std::vector<TimedRun> runs;
    int64_t last_end_ns = 0;
    for (int i = 0; i < iterations_->size(); ++i) {
        if (iterations_->run_of(i) < 0) {
            continue;
        }
        const int64_t host_begin_ns = iterations_->windows[i].begin_ns;
        const auto [end_ns, free_ns] = progress_[i];
        const int64_t begin_ns = std::max({host_begin_ns, last_end_ns, free_ns});
        last_end_ns = std::max(begin_ns, end_ns);
        const std::vector<int64_t>& stated_ns = iterations_->stated_ns;
        runs.push_back(
            {{host_begin_ns, end_ns}, stated_ns.empty() ? last_end_ns - begin_ns : stated_ns[i]});
    }
    return runs;
}

}  // namespace opscope::storage

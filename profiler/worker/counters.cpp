#include "profiler/worker/counters.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/descriptor.h"
#include "common/files.h"
#include "common/text.h"
#include "profiler/statistics/statistics.h"

namespace opscope::profiler {
namespace {

// Pinned, so that it counts all the time or fails, and is never scaled up from a share of it.
Descriptor open_counter(const Counter& counter, pid_t thread) {
    perf_event_attr event{};
    event.size = sizeof event;
    event.type = counter.type;
    event.config = counter.config;
    event.pinned = 1;
    event.exclude_kernel = 1;
    event.exclude_hv = 1;
    return Descriptor(static_cast<int>(
        syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

// One event, on every thread that the process has now.
class Meter {
public:
    explicit Meter(const Counter& counter) {
        for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
            const auto thread =
                static_cast<pid_t>(parse_integer(task.path().filename().string()).value_or(0));
            threads_.push_back(open_counter(counter, thread));
            works_ = works_ && threads_.back().get() >= 0;
        }
    }

    [[nodiscard]] bool works() const { return works_; }

    /// The count since the last call.
    double lap() {
        uint64_t total = 0;
        for (const Descriptor& thread : threads_) {
            uint64_t count = 0;
            works_ = works_ && read(thread.get(), &count, sizeof count) == sizeof count;
            total += count;
        }
        return static_cast<double>(total - std::exchange(last_, total));
    }

private:
    std::vector<Descriptor> threads_;
    bool works_ = true;
    uint64_t last_ = 0;
};

}  // namespace

std::span<const Counter> hardware_counters() {
    static constexpr std::array<Counter, 3> kCounters{{
        {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
        {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
        {"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    }};
    return kCounters;
}

std::optional<std::string> why_not_countable(std::span<const Counter> counters) {
    int cause = 0;
    for (const Counter& counter : counters) {
        if (open_counter(counter, 0).get() >= 0) {
            return std::nullopt;
        }
        cause = errno;
    }
    return cause == EACCES || cause == EPERM
               ? "perf_event_open is not permitted; set kernel.perf_event_paranoid to 2 or less, "
                 "and allow it in a container"
               : "this machine, or its hypervisor, offers none to perf_event_open";
}

std::vector<storage::Figures> count_steps(size_t steps, std::span<const Counter> counters,
                                          const std::function<void(size_t)>& run_step) {
    constexpr int kRuns = 3;
    std::vector<storage::Figures> figures(steps);
    if (why_not_countable(counters)) {
        return figures;
    }
    std::vector<Meter> meters(counters.begin(), counters.end());
    // Filled beforehand, so that writing to it costs no page fault.
    std::vector<std::vector<double>> counts(steps * meters.size(), std::vector<double>(kRuns));
    for (int run = 0; run < kRuns; ++run) {
        for (Meter& meter : meters) {
            meter.lap();
        }
        for (size_t step = 0; step < steps; ++step) {
            run_step(step);
            for (size_t i = 0; i < meters.size(); ++i) {
                counts[step * meters.size() + i][run] = meters[i].lap();
            }
        }
    }
    for (size_t i = 0; i < counts.size(); ++i) {
        if (meters[i % meters.size()].works()) {
            figures[i / meters.size()][counters[i % meters.size()].name] = median(counts[i]);
        }
    }
    return figures;
}

}  // namespace opscope::profiler

#include "engine/core/parallel.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>

#include "common/error.h"

namespace opscope::engine {
namespace {

void pin_this_thread(std::span<const int> cpus) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const int cpu : cpus) {
        CPU_SET(cpu, &set);
    }
    sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

const std::vector<int>& allowed_cpus() {
    static const std::vector<int> allowed = [] {
        cpu_set_t set;
        CPU_ZERO(&set);
        sched_getaffinity(0, sizeof set, &set);
        std::vector<int> cpus;
        for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (CPU_ISSET(cpu, &set)) {
                cpus.push_back(cpu);
            }
        }
        return cpus;
    }();
    return allowed;
}

void configure_threads(int threads, std::span<const int> cpus) {
    const std::vector<int>& allowed = allowed_cpus();
    if (cpus.empty()) {
        cpus = allowed;
    }
    const int count = threads > 0 ? threads : static_cast<int>(cpus.size());
    omp_set_dynamic(0);
    omp_set_num_threads(count);
    // With a thread for each processor, each gets its own: two that wake on the same one would
    // spin against each other until the scheduler noticed.
    const bool one_each = std::cmp_equal(count, cpus.size());
#pragma omp parallel
    pin_this_thread(one_each ? cpus.subspan(omp_get_thread_num(), 1) : cpus);
}

int thread_count() {
    return omp_get_max_threads();
}

void detail::run_shares(int64_t count, int64_t cost, void (*call)(const void*, Share),
                        const void* body) {
    const int64_t grain = std::max<int64_t>(1, kElementsPerThread / std::max<int64_t>(cost, 1));
    const int64_t wanted = std::min<int64_t>(count / grain, thread_count());
    if (wanted <= 1 || omp_in_parallel() != 0) {
        if (count > 0) {
            call(body, {0, count, 0});
        }
        return;
    }
    // The team always has its full size, because resizing one costs more than an idle thread.
#pragma omp parallel
    {
        const int64_t shares = std::min<int64_t>(wanted, omp_get_num_threads());
        const int slot = omp_get_thread_num();
        const auto edge = [&](int64_t i) {
            return count / shares * i + std::min(i, count % shares);
        };
        if (slot < shares) {
            call(body, {edge(slot), edge(slot + 1), slot});
        }
    }
}

}  // namespace opscope::engine

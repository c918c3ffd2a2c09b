#include "engine/core/parallel.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "engine/core/processors.h"

namespace opscope::engine {
namespace {

bool is_thread_setting(std::string_view entry) {
    constexpr auto kPrefixes = std::to_array<std::string_view>(
        {"OMP_", "GOMP_", "KMP_", "LIBOMP_", "GOTO_", "GOTOBLAS_", "OPENBLAS_MAIN_FREE",
         "OPENBLAS_THREAD_", "OPENBLAS_ADAPTIVE", "MKL_DYNAMIC"});
    const std::string_view name = entry.substr(0, entry.find('='));
    return name.ends_with("_NUM_THREADS") ||
           std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Only a build's keys decide its threads, here and in the workers that inherit this environment.
void drop_thread_settings(int /*count*/, char** /*arguments*/, char** environment) {
    char** kept = environment;
    for (; *environment != nullptr; ++environment) {
        if (!is_thread_setting(*environment)) {
            *kept++ = *environment;
        }
    }
    std::fill(kept, environment, nullptr);
}

// OpenMP and OpenBLAS read their settings, and may pin the first thread, while they are loaded.
// The loader calls what this section holds before it initialises any library.
[[gnu::section(".preinit_array"), gnu::used]] constexpr auto kBeforeLibraries =
    &drop_thread_settings;

}  // namespace

void configure_threads(int threads, std::span<const int> cpus) {
    const std::vector<int>& allowed = allowed_cpus();
    if (cpus.empty()) {
        cpus = allowed;
    }
    const int count = threads > 0 ? threads : default_thread_count(cpus);
    omp_set_dynamic(0);
    omp_set_num_threads(count);
    // With a thread for each core or each processor, each gets its own: two that wake on the same
    // one would spin against each other until the scheduler noticed.
    const std::vector<std::vector<int>> cores = cores_of(cpus);
    const auto place_of = [&](int thread) -> std::span<const int> {
        if (std::cmp_equal(count, cores.size())) {
            return cores[thread];
        }
        return std::cmp_equal(count, cpus.size()) ? cpus.subspan(thread, 1) : cpus;
    };
#pragma omp parallel
    pin_this_thread(place_of(omp_get_thread_num()));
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

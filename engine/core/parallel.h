// The engine's threads: one OpenMP pool, shared with oneDNN and OpenBLAS.
#pragma once

#include <cstdint>
#include <span>

namespace opscope::engine {

/// Below about this many cheap elements, handing work to another thread costs more than it saves.
inline constexpr int64_t kElementsPerThread = 16384;

/// Sets the pool's size (0 for `default_thread_count`) and, if `cpus` is not empty, the processors
/// that it may use. The setting is the process's, not one model's.
void configure_threads(int threads, std::span<const int> cpus);
int thread_count();

/// One thread's share of a loop. `slot` is below `thread_count()`, and indexes scratch memory.
struct Share {
    int64_t begin = 0;
    int64_t end = 0;
    int slot = 0;
};

namespace detail {
void run_shares(int64_t count, int64_t cost, void (*call)(const void*, Share), const void* body);
}

/// Splits `count` items, each worth `cost` elements, among the threads. `body` must not throw.
template <typename Body>
void parallel_for(int64_t count, int64_t cost, const Body& body) {
    detail::run_shares(
        count, cost,
        [](const void* erased, Share share) { (*static_cast<const Body*>(erased))(share); }, &body);
}

}  // namespace opscope::engine

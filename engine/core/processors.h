// The processors that this process may use: their cores, their caches, and its quota of their time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

namespace opscope::engine {

/// The processors that this process was started on. The first call reads the machine's topology,
/// and must come before any thread is pinned.
const std::vector<int>& allowed_cpus();

/// Groups hyperthreads by their core. No `cpus` stands for all that are allowed, here and below.
std::vector<std::vector<int>> cores_of(std::span<const int> cpus);

/// One for each core, as far as the control group's quota keeps them all running.
int default_thread_count(std::span<const int> cpus);

/// How many processors' time this process's control group, of version 1 or 2, may use.
/// `root` holds the folders proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

void pin_this_thread(std::span<const int> cpus);

/// 0 if the system does not tell.
int64_t largest_cache_bytes();

}  // namespace opscope::engine

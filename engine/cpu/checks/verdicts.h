// Which of the libraries' kernels this process has found right. Each is checked once for each
// problem, when it is first prepared.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/cpu/kernel.h"
#include "engine/cpu/window.h"

namespace opscope::engine {

/// Like the libraries that it speaks of, it belongs to the process.
struct KernelVerdicts {
    /// By a hash that is the same in every process, so that one may check for the others.
    std::map<uint64_t, bool> is_right;
    /// The implementations that were turned down since it was last cleared.
    std::set<std::string> refused;
    int64_t checking_ns = 0;
};

KernelVerdicts& kernel_verdicts();

/// Tells problems apart.
uint64_t problem_hash(std::span<const int64_t> sizes, uint64_t others = 0);
uint64_t problem_hash(const Window& window, uint64_t others = 0);

/// Calls `check` unless the kernel has a verdict on this problem and this number of threads.
bool passes(const Kernel& kernel, uint64_t problem, const std::function<bool()>& check);

}  // namespace opscope::engine

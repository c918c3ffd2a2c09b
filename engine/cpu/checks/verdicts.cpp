#include "engine/cpu/checks/verdicts.h"

#include "common/clock.h"
#include "engine/core/parallel.h"
#include "engine/core/random.h"

namespace opscope::engine {

KernelVerdicts& kernel_verdicts() {
    static KernelVerdicts verdicts;
    return verdicts;
}

uint64_t problem_hash(std::span<const int64_t> sizes, uint64_t others) {
    for (const int64_t size : sizes) {
        others = random_bits(others, size);
    }
    return random_bits(others, sizes.size());
}

uint64_t problem_hash(const Window& window, uint64_t others) {
    for (const auto& [input, output, kernel, stride, dilation, before, after] : window.axes) {
        others = problem_hash(std::array{input, output, kernel, stride, dilation, before, after},
                              others);
    }
    return random_bits(others, window.rank);
}

bool passes(const Kernel& kernel, uint64_t problem, const std::function<bool()>& check) {
    KernelVerdicts& verdicts = kernel_verdicts();
    const uint64_t key = seed_for(random_bits(problem, thread_count()), kernel.implementation);
    auto known = verdicts.is_right.find(key);
    if (known == verdicts.is_right.end()) {
        const int64_t start = now_ns();
        known = verdicts.is_right.emplace(key, check()).first;
        verdicts.checking_ns += now_ns() - start;
    }
    if (!known->second) {
        verdicts.refused.insert(kernel.implementation);
    }
    return known->second;
}

}  // namespace opscope::engine

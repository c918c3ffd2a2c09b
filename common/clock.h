// The one clock that every measurement reads.
#pragma once

#include <chrono>
#include <cstdint>

namespace opscope {

inline int64_t now_ns() {
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed).count();
}

inline double seconds_since(int64_t start_ns) {
    return static_cast<double>(now_ns() - start_ns) / 1e9;
}

}  // namespace opscope

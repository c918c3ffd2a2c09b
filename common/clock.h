// The one clock that every measurement reads.
#pragma once

#include <chrono>
#include <cstdint>

namespace opscope {

inline int64_t now_ns() {
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed).count();
}

}  // namespace opscope

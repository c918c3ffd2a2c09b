#include "engine/runtime/event_log.h"

#include <algorithm>
#include <cmath>

#include "common/clock.h"

namespace opscope::engine {

uint64_t read_ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return static_cast<uint64_t>(now_ns());
#endif
}

int64_t EventLog::run() {
    const int64_t start = now_ns();
    ticks_[0] = read_ticks();
    for (size_t position = 1; position < ticks_.size(); ++position) {
        plan_->run_step(position - 1);
        ticks_[position] = read_ticks();
    }
    latency_ns_ = now_ns() - start;
    return latency_ns_;
}

// Each run scales its own ticks. A thread that moves between processors may see them go back.
std::vector<Event> EventLog::events() const {
    const auto since_start = [&](uint64_t ticks) {
        return static_cast<double>(static_cast<int64_t>(ticks - ticks_.front()));
    };
    const double all = std::max(since_start(ticks_.back()), 1.0);
    std::vector<Event> events;
    events.reserve(ticks_.size());
    int64_t start = 0;
    for (size_t position = 1; position < ticks_.size(); ++position) {
        const double share = std::clamp(since_start(ticks_[position]) / all, 0.0, 1.0);
        const int64_t end =
            std::max<int64_t>(start, std::llround(share * static_cast<double>(latency_ns_)));
        events.push_back({static_cast<int32_t>(position - 1), start, end});
        start = end;
    }
    return events;
}

double logging_cost_ns(size_t steps) {
    constexpr int kReadings = 1000;
    int64_t least = INT64_MAX;
    for (int attempt = 0; attempt < 3; ++attempt) {
        const int64_t start = now_ns();
        for (int reading = 0; reading < kReadings; ++reading) {
            [[maybe_unused]] const volatile uint64_t ticks = read_ticks();
        }
        least = std::min(least, now_ns() - start);
    }
    return static_cast<double>(least) / kReadings * static_cast<double>(steps + 1);
}

}  // namespace opscope::engine

#include "storage/traces/occupancy.h"

#include <algorithm>

namespace opscope::storage {

void Occupancy::add(const Item& item, const RawEvent& event) {
    if (event.device != 0) {
        release_until(event.start_ns);
        begin(item);
    } else {
        release_until(event.start_ns - kDeviceDelayNs);
        held_.push_back(item);
    }
}

void Occupancy::release_until(int64_t time_ns) {
    for (; !held_.empty() && held_.front().window.begin_ns <= time_ns; held_.pop_front()) {
        begin(held_.front());
    }
}

void Occupancy::begin(const Item& item) {
    const auto [begin_ns, end_ns] = item.window;
    advance(begin_ns);
    if (item.op != kWork) {
        while (!open_.empty() && open_.back().window.end_ns <= now_ns_) {
            open_.pop_back();
        }
        open_.push_back(item);
        return;
    }
    occupied_until_ = std::max(occupied_until_, end_ns);
    if (item.run >= 0 && end_ns > counted_until_) {
        busy_ns_ += end_ns - std::max(begin_ns, counted_until_);
        counted_until_ = end_ns;
    }
}

void Occupancy::advance(int64_t time_ns) {
    now_ns_ = std::max(now_ns_, std::min(time_ns, occupied_until_));
    while (now_ns_ < time_ns && !open_.empty()) {
        const Item& call = open_.back();
        if (const int64_t end_ns = std::min(time_ns, call.window.end_ns); end_ns > now_ns_) {
            operators_->add_exposed_time(call.op, call.run, end_ns - now_ns_);
            now_ns_ = end_ns;
        } else {
            open_.pop_back();
        }
    }
    now_ns_ = std::max(now_ns_, time_ns);
}

int64_t Occupancy::finish() {
    release_until(2 * kLatestNs);
    advance(2 * kLatestNs);
    return busy_ns_;
}

}  // namespace opscope::storage

#include "storage/traces/launches.h"

#include "storage/traces/spool.h"

namespace opscope::storage {

void RecentLaunches::add(uint64_t link, const Launch& launch) {
    constexpr size_t kGeneration = 250'000;  // no device's queue holds nearly as many
    if (recent_.size() == kGeneration) {
        std::swap(recent_, older_);
        recent_.clear();
    }
    recent_[link] = launch;
}

const Launch* RecentLaunches::find(uint64_t link) const {
    for (const auto* launches : {&recent_, &older_}) {
        if (const auto found = launches->find(link); found != launches->end()) {
            return &found->second;
        }
    }
    return nullptr;
}

void RecentLaunches::keep_latest(Nodes& nodes, int64_t time_ns) {
    while (nodes.size() > 1 && nodes[1].first <= time_ns) {
        nodes.pop_front();
    }
}

void RecentLaunches::add_node(const std::string& type, int64_t start_ns, const Launch& launch) {
    Nodes& nodes = nodes_[type];
    keep_latest(nodes, start_ns - kDeviceDelayNs - 1);
    nodes.emplace_back(start_ns, launch);
}

const Launch* RecentLaunches::find_node(const std::string& type, int64_t time_ns) {
    Nodes& nodes = nodes_[type];
    keep_latest(nodes, time_ns);
    return nodes.empty() || nodes.front().first > time_ns ? nullptr : &nodes.front().second;
}

}  // namespace opscope::storage

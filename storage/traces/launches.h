// Remembers the recent events that a device's work may name as its launcher.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "storage/timeline/timeline.h"

namespace opscope::storage {

/// What a device's work inherits from the event that launched it.
struct Launch {
    int op = -1;
    int scope = 0;
    int iteration = -1;
    bool other_rank = false;
    std::optional<EventId> id;
};

/// Takes events in the spool's order.
class RecentLaunches {
public:
    void add(uint64_t link, const Launch& launch);
    [[nodiscard]] const Launch* find(uint64_t link) const;

    /// For kernels that name only their node's type: the latest such node to have begun.
    void add_node(const std::string& type, int64_t start_ns, const Launch& launch);
    const Launch* find_node(const std::string& type, int64_t time_ns);

private:
    using Nodes = std::deque<std::pair<int64_t, Launch>>;
    static void keep_latest(Nodes& nodes, int64_t time_ns);

    std::unordered_map<uint64_t, Launch> recent_;
    std::unordered_map<uint64_t, Launch> older_;
    std::map<std::string, Nodes> nodes_;
};

}  // namespace opscope::storage

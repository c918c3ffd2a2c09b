// Follows a trace moment by moment, to find when any work ran, and what the host did when none did.
#pragma once

#include <deque>
#include <vector>

#include "storage/traces/operator_table.h"

namespace opscope::storage {

/// Takes events in the spool's order.
class Occupancy {
public:
    explicit Occupancy(OperatorTable& operators) : operators_(&operators) {}

    /// Work whose whole length is in a row. That of run -1 is in none, and only occupies its
    /// device.
    void add_work(const RawEvent& event, int run) { add({window_of(event), kWork, run}, event); }
    /// A call that gets the moments at which no work runs and no later call is open.
    void add_call(const RawEvent& event, int op, int run) {
        add({window_of(event), op, run}, event);
    }
    /// After the last event. Gives the time in which the work of some run was running.
    int64_t finish();

private:
    static constexpr int kWork = -1;
    struct Item {
        Window window;
        int op;
        int run;
    };

    void add(const Item& item, const RawEvent& event);
    void release_until(int64_t time_ns);
    void begin(const Item& item);
    void advance(int64_t time_ns);

    OperatorTable* operators_;
    std::deque<Item> held_;  ///< the host's, until the device's of their time have come
    std::vector<Item> open_;
    int64_t now_ns_ = 0;
    int64_t occupied_until_ = 0;
    int64_t counted_until_ = 0;
    int64_t busy_ns_ = 0;
};

}  // namespace opscope::storage

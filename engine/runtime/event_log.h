// Runs a plan on the CPU, and notes when each step ends at the least possible cost.
#pragma once

#include "engine/runtime/plan.h"

namespace opscope::engine {

/// The counter behind the clock. It takes half the time to read, since it is neither scaled nor
/// ordered against the instructions around it, which moves a step's end by some tens of
/// nanoseconds.
uint64_t read_ticks();

class EventLog {
public:
    explicit EventLog(Plan& plan) : plan_(&plan), ticks_(plan.steps().size() + 1) {}

    /// Gives the run's latency.
    int64_t run();
    /// Of the last run, from its start. One step starts as the one before it ends.
    [[nodiscard]] std::vector<Event> events() const;

private:
    Plan* plan_;
    std::vector<uint64_t> ticks_;
    int64_t latency_ns_ = 0;
};

/// What an `EventLog` adds to a run of so many steps, as measured now.
double logging_cost_ns(size_t steps);

}  // namespace opscope::engine

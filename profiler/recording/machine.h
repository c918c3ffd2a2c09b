// Describes the machine, without anything that names it or its user.
#pragma once

#include "storage/profile.h"

namespace opscope::profiler {

storage::Properties describe_machine();

/// Notes how busy the machine is between its construction and `read`.
class ConditionsMeter {
public:
    ConditionsMeter() : start_(ticks()) {}

    [[nodiscard]] storage::Conditions read() const;
    /// What the hypervisor has taken from the average processor, in the kernel's coarse ticks.
    [[nodiscard]] int64_t stolen_ns() const;

private:
    struct Ticks {
        double all = 0;
        double stolen = 0;
    };
    static Ticks ticks();

    Ticks start_;
};

}  // namespace opscope::profiler

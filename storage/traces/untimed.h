// Kernels that a profiler reported without their times, and which would otherwise count as free.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "storage/traces/operator_table.h"

namespace opscope::storage {

/// Sets aside the iterations that launched such kernels, if a quarter remain. Adds a warning.
void set_untimed_aside(Trace& trace, Iterations& iterations);

/// In the runs that remain, each counts as the mean of its operator's other launches of it.
class UntimedEstimates {
public:
    void add_timed(int op, int label, int64_t ns);
    void add_untimed(int op, int label, int run) { missing_.push_back({op, label, run}); }
    /// Gives the time that it added.
    double add_to(OperatorTable& operators) const;

private:
    struct Missing {
        int op;
        int label;
        int run;
    };
    struct Sum {
        double ns = 0;
        double count = 0;
    };

    std::unordered_map<uint64_t, Sum> timed_;
    std::vector<Missing> missing_;
};

}  // namespace opscope::storage

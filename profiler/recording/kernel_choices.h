// The kernels that all builds of a case share, so that no comparison shows what the chooser did.
#pragma once

#include "profiler/recording/build_runner.h"

namespace opscope::profiler {

class KernelChoices {
public:
    /// It adds to the request's. `case_seconds` is the case's whole budget.
    KernelChoices(const RecordRequest& request, double case_seconds);

    /// Those of an interrupted recording take precedence, and it times nothing more.
    void resume(storage::Properties chosen);

    /// Gives them to the runner's later loads. Its worker must have started.
    void hand_to(BuildRunner& runner) const;
    /// Has the runner's loaded worker settle the problems that no build before it had. Returns
    /// whether it must load again, to run what was chosen.
    bool settle(BuildRunner& runner);

    /// The name of a method for each problem.
    [[nodiscard]] const storage::Properties& chosen() const { return *chosen_; }

private:
    storage::Properties* chosen_;
    double seconds_left_;
};

}  // namespace opscope::profiler

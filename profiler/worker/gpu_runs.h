// Profiled runs of a plan on a GPU, whose work is tied to its steps after the last run has ended.
#pragma once

#include "engine/runtime/plan.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

/// The reply to a profiled `run`.
Json answer_gpu_runs(engine::Plan& plan, size_t count);

/// The reply to `figures`: launch times and idle gaps from a few runs, and the peak of memory.
Json gpu_figures(engine::Plan& plan);

/// The card, its driver, the libraries, and how times are taken.
storage::Properties gpu_versions();

/// The state of the GPU over a trial.
class GpuMonitor {
public:
    /// Straight after a burst, before the clocks have fallen.
    void sample(bool profiled);
    /// The mean of each of `Card::read_sensors`, so for a reason of throttling the share of the
    /// bursts. Empty if there was none on a GPU.
    [[nodiscard]] storage::Figures figures() const;

private:
    std::map<std::string, std::vector<double>> samples_;
};

}  // namespace opscope::profiler

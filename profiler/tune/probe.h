// One live instance of a build, for the search's quick measurements. They propose, and decide
// nothing.
#pragma once

#include "profiler/recording/workload.h"

namespace opscope::profiler {

/// An operator's time, and the names of the nodes that it stands for.
struct OperatorTime {
    std::vector<std::string> nodes;
    double ms = 0;
};

class Probe {
public:
    /// `spec` is as its worker runs it. `calibration` is null, or a reply of the built-in worker.
    Probe(const RecordRequest& request, const Workload& workload, const BuildSpec& spec,
          const Json& calibration, const std::atomic<bool>& cancel);

    /// The files of the outputs for these inputs, in `folder`.
    Json outputs(const Json& inputs, const fs::path& folder);

    /// On the workload's inputs: the lower quartile of a short burst.
    double latency_ms();
    /// Its time over the other's, from bursts in turn.
    double ratio_to(Probe& other);
    /// Scaled to add up to `total_ms`, which has no profiler in it.
    std::vector<OperatorTime> operator_times(double total_ms);

    /// Whether it said that some arithmetic is not the processor's own.
    [[nodiscard]] bool is_emulated() const { return is_emulated_; }

private:
    Json burst(bool profiled);

    const RecordRequest* request_;
    const Workload* workload_;
    const std::atomic<bool>* cancel_;
    Json load_;
    Worker worker_;
    bool is_fed_ = true;  // with the workload's inputs
    bool is_emulated_ = false;
    int runs_ = 1;  // in a burst
};

}  // namespace opscope::profiler

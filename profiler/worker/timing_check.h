// Holds CUPTI's records against CUDA events and the host's clock. It is compiled into the CUDA
// library too, and so needs only the standard one.
#pragma once

#include "engine/cuda/device.h"
#include "profiler/worker/collector.h"

namespace opscope::gpu {

/// One piece of work, as both saw it in the same moment.
struct TimedTwice {
    std::string name;
    double cupti_ms = 0;
    double events_ms = 0;

    /// Within 5% and 10 us, since events also count the gaps between launches.
    [[nodiscard]] bool agrees() const;
};

struct TimingCheck {
    /// Empty unless a record is lost, has the wrong mark, or has a time that it cannot have.
    std::string fault;
    std::vector<TimedTwice> times;
};

/// On a tiny kernel and a tiny copy. A busy host or a shared GPU cannot make it find a fault.
std::string quick_timing_fault(Device& device, Collector& cupti, Collector& events);

/// On a kernel, a product, a convolution and a copy, each grown until it hides its launch.
TimingCheck check_timing(Device& device, Collector& cupti, Collector& events);

}  // namespace opscope::gpu

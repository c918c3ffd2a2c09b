// Other runtimes run a quantized or narrowed build from a file that the built-in worker writes.
#pragma once

#include "profiler/recording/workload.h"

namespace opscope::profiler {

struct ConvertedFile {
    fs::path path;
    std::map<std::string, int> layers;  ///< how many have each arithmetic
    std::vector<std::string> warnings;
};

/// For builds of one model, which share its calibration.
class Conversions {
public:
    Conversions(const RecordRequest& request, const Workload& workload,
                const std::atomic<bool>& cancel)
        : workload_(&workload), worker_({request.program.string(), "worker"}, {}, cancel) {}

    /// The file is among the workload's.
    ConvertedFile convert(const BuildSpec& spec);

private:
    const Workload* workload_;
    Worker worker_;
};

/// Fills in `Workload::converted`.
void convert_for_runtimes(const RecordRequest& request, Workload& workload,
                          const std::atomic<bool>& cancel);

}  // namespace opscope::profiler

#include "profiler/statistics/interference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

int64_t waited_in_runs(const storage::Burst& burst, int64_t request_ns, int warm_ups) {
    const auto waited = static_cast<double>(burst.waited_ns);
    const auto request = static_cast<double>(request_ns);
    const double runs = std::accumulate(burst.latency_ns.begin(), burst.latency_ns.end(), 0.0);
    if (runs >= request) {
        return burst.waited_ns;
    }
    if (burst.profiled) {
        return std::llround(waited * runs / request);
    }
    const auto fastest = static_cast<double>(std::ranges::min(burst.latency_ns));
    return std::llround(waited - std::clamp(request - runs - warm_ups * fastest, 0.0, waited));
}

double disturbance_of(const storage::Burst& burst) {
    constexpr int64_t kWakingNs = 300'000;
    constexpr double kHarmless = 0.1;
    if (burst.waited_ns <= kWakingNs) {
        return 0;
    }
    const double share = static_cast<double>(burst.waited_ns - kWakingNs) /
                         std::accumulate(burst.latency_ns.begin(), burst.latency_ns.end(), 1.0);
    return share > kHarmless ? share : 0;
}

double undisturbed_median(std::span<const Reading> readings) {
    std::vector<double> values(readings.size());
    std::ranges::transform(readings, values.begin(), &Reading::disturbance);
    const double most = std::ranges::min(values) == 0 ? 0 : quantile(values, 0.25);
    values.clear();
    for (const Reading& reading : readings) {
        if (reading.disturbance <= most) {
            values.push_back(reading.value);
        }
    }
    return median(std::move(values));
}

double disturbed_share(const storage::Case& model_case) {
    double bursts = 0;
    double disturbed = 0;
    for (const storage::Build& build : model_case.builds) {
        for (const storage::Trial& trial : build.trials) {
            for (const storage::Burst& burst : trial.bursts) {
                bursts += 1;
                disturbed += disturbance_of(burst) > 0 ? 1 : 0;
            }
        }
    }
    return disturbed / std::max(bursts, 1.0);
}

double usual_wait_ms(const storage::Build& build) {
    std::vector<double> waits;
    for (const storage::Trial& trial : build.trials) {
        for (const storage::Burst& burst : trial.bursts) {
            if (burst.profiled) {
                const double each = static_cast<double>(burst.waited_ns) / 1e6 /
                                    static_cast<double>(burst.latency_ns.size());
                waits.push_back(disturbance_of(burst) > 0 ? each : 0);
            }
        }
    }
    return waits.empty() ? 0 : median(std::move(waits));
}

}  // namespace opscope::profiler

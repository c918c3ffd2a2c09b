// Where operators stand against what the machine can compute and move.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// As measured on a build's threads when it was recorded.
struct Ceilings {
    double flops_per_s = 0;
    double bytes_per_s = 0;
    std::string arithmetic = "f32";  ///< the type that it multiplies in

    /// The intensity from which arithmetic, and not memory, is the limit.
    [[nodiscard]] double ridge() const { return flops_per_s / bytes_per_s; }
    [[nodiscard]] double attainable(double intensity) const {
        return intensity < ridge() ? intensity * bytes_per_s : flops_per_s;
    }
    bool operator==(const Ceilings&) const = default;
};

/// For the arithmetic of the operator among these that has the most FLOPs. Nothing if the profile
/// has no ceiling for it.
std::optional<Ceilings> ceilings_of(const storage::Build& build, const std::vector<int>& operators);

struct RooflinePoint {
    double intensity = 0;  ///< FLOPs for each byte
    double flops_per_s = 0;
    double ms = 0;
};

/// Nothing for operators that only move data, or that have no time.
std::optional<RooflinePoint> roofline_point(const storage::Build& build,
                                            const std::vector<int>& operators,
                                            std::optional<double> ms);

}  // namespace opscope::profiler

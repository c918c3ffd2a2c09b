// How two builds carry out the same work: what is alike, and what is not.
#pragma once

#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

struct Aspect {
    std::string name;
    std::string baseline;
    std::string candidate;  ///< the baseline's again, for a build alone

    [[nodiscard]] bool differs() const { return baseline != candidate; }
};

/// Fusion, conversions, kernel, types, layout, FLOPs, bytes and shapes, less those that neither
/// build tells. A value that several operators have is given once.
std::vector<Aspect> aspects_of(const Comparison& comparison, const Match& match);

struct Work {
    double flops = 0;
    double bytes = 0;
};

Work work_of(const storage::Build& build, const std::vector<int>& operators);

/// Three digits and a metric prefix: "151 M".
std::string count_words(double count);

}  // namespace opscope::profiler

// Advice as a report or the window gives it.
#pragma once

#include "profiler/analysis/advice.h"
#include "profiler/report/report.h"

namespace opscope::profiler {

struct GivenAdvice {
    const Comparison* comparison = nullptr;
    Advice advice;
};

/// From all of the report's comparisons, with each rule once for a build. The largest share of a
/// build's time comes first.
std::vector<GivenAdvice> advice_of(const Report& report);

/// The time at stake, what causes it, and the row that has the most of it.
std::string advice_sentence(const Comparison& comparison, const Advice& advice);

}  // namespace opscope::profiler

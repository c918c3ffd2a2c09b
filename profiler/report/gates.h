// The checks that turn a report into an exit status.
#pragma once

#include "profiler/report/report.h"

namespace opscope::profiler {

struct Gates {
    /// The shares by which these may grow. The first holds for the median and for the mean.
    std::optional<double> slower;
    std::optional<double> p99;
    std::optional<double> cold_start;
    std::optional<double> memory;
    std::optional<double> sqnr_db;  ///< the least that every output must have
    std::optional<double> kl;  ///< the most by which a language model may diverge from its baseline
};

/// Throws where the report holds nothing that a gate could judge, since that gate could not fail.
GateResult check_gates(const Report& report, const Gates& gates);

}  // namespace opscope::profiler

// When a build has been measured enough. docs/method.md gives the reasons.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

inline constexpr int kMostTrials = 1000;

/// Whether the rule may be asked after so many trials.
bool is_look(int trials);

/// The half-width that is enough: half the tolerance for no change, and a tenth of a large one.
double useful_precision(double ratio, double tolerance);

/// Whether it lies clear of both edges of the tolerance at every look at once, and its ratio is
/// known well enough.
bool is_settled(const Estimate& change, double tolerance);

/// For each of the builds of a case, whether it is in a pair that needs more trials.
std::vector<bool> needs_more_trials(std::span<const storage::Build* const> builds,
                                    double tolerance);

/// How many times as many trials would probably decide it. None unless it is undecided.
std::optional<double> effort_to_decide(const Estimate& change, double tolerance);

}  // namespace opscope::profiler

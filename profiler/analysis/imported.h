// What comparing imported traces takes beyond comparing recordings.
#pragma once

#include "profiler/analysis/comparison.h"
#include "storage/traces/import.h"

namespace opscope::profiler {

using storage::is_imported;

bool is_timed_by_kernels(const storage::Build& build);

/// Joins the calls that found no twin, if both sides have some of one type: first within a scope,
/// where only their shapes differ, and then anywhere.
std::vector<Match> join_by_type(std::vector<Match> matches, const storage::Build& baseline,
                                const storage::Build& candidate);

/// For operators that were joined so: their name without its shapes, or "other aten::add".
std::string joined_name(const storage::Build& build, const std::vector<int>& ids);

/// What limits a comparison of these two, if either is a trace.
std::vector<std::string> trace_warnings(const Side& baseline, const Side& candidate);

}  // namespace opscope::profiler

// What `--verbose` adds to a case: every figure of its builds, and each comparison in full.
#pragma once

#include "profiler/report/document.h"

namespace opscope::profiler {

inline constexpr size_t kVerboseRows = 10;

/// The builds' further figures, and last their options and notes.
Document build_details(const CaseReport& entry);

/// Those, and then each comparison.
Document detail_blocks(const CaseReport& entry, size_t rows, Breakdown by);

}  // namespace opscope::profiler

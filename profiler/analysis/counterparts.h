// Which case of one profile is which of another.
#pragma once

#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// For each case of `first`, the case of `second` that measured the same thing, or null. No case is
/// given twice, and where two could be meant neither is.
std::vector<const storage::Case*> counterparts(const storage::Profile& first,
                                               const storage::Profile& second);

}  // namespace opscope::profiler

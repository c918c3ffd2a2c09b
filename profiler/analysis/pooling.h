// Several traces or recordings of one program, as one build whose trials are those files.
#pragma once

#include <span>

#include "storage/profile.h"

namespace opscope::profiler {

/// It has the name, the options and the sampled runs of the first, and the operators of all, of
/// which the first's keep their ids. One without trials adds none, but leaves its failure.
storage::Build pooled_build(std::span<const storage::Build* const> builds);

}  // namespace opscope::profiler

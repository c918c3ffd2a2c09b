// What reports say of a GPU's clocks and throttling.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

std::vector<std::string> gpu_notes(const Side& side);

/// Null for a build that was not recorded on a GPU.
nlohmann::ordered_json gpu_json(const storage::Build& build);

}  // namespace opscope::profiler

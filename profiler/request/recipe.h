// A recipe: keys for single nodes, in a JSON file.
#pragma once

#include <span>

#include "common/files.h"
#include "engine/core/options.h"

namespace opscope::profiler {

/// A list of texts, each `KEY@PATTERN=VALUE`.
std::vector<engine::NodeRule> read_recipe(const fs::path& path);

std::string recipe_text(std::span<const engine::NodeRule> rules);

}  // namespace opscope::profiler

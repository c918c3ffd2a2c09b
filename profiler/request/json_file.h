// Reads a user's small JSON file, which may hold comments.
#pragma once

#include <nlohmann/json.hpp>

#include "common/files.h"

namespace opscope::profiler {

/// `wanted` says what the file should have been, for the error.
nlohmann::json read_json_file(const fs::path& path, std::string_view wanted);

nlohmann::json parse_json(std::string_view text);

}  // namespace opscope::profiler

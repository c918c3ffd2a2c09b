// The files through which a recorder and its workers pass models and tensors.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>

#include "common/files.h"

namespace opscope::profiler {

inline void write_temporary_file(const fs::path& path, std::string_view content) {
    try {
        write_file(path, content, /*force=*/false);
    } catch (const std::runtime_error& error) {
        throw std::runtime_error(
            fmt::format("{}; set TMPDIR to a folder with more room", error.what()));
    }
}

}  // namespace opscope::profiler

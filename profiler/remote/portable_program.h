// This installation's command, packed with its libraries for a machine that lacks them.
#pragma once

#include <atomic>

#include "common/files.h"

namespace opscope::profiler {

/// Gives a tar archive in `scratch` with one folder, which holds bin/opscope and lib/. It runs on
/// Linux with the same architecture, and a glibc that is not older than the one it was built for.
fs::path pack_program(const fs::path& program, const fs::path& scratch,
                      const std::atomic<bool>& cancel);

}  // namespace opscope::profiler

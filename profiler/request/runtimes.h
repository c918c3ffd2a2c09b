// Other runtimes as builds: their keys, and the Python workers that run them.
#pragma once

#include "common/files.h"
#include "profiler/request/build_spec.h"

namespace opscope::profiler {

/// The keys that only such a build has.
std::vector<std::string> runtime_keys();

/// Throws for a key or a value that the build's runtime would not heed.
void check_runtime(const BuildSpec& spec);

/// The interpreter that runs such a build.
std::string python_of(const BuildSpec& spec);

/// Writes the worker's files into `folder` unless they are there, and gives its command.
std::vector<std::string> runtime_command(const BuildSpec& spec, const fs::path& folder);

}  // namespace opscope::profiler

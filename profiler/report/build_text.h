// A build's keys as the text of `--build`, for the commands that reports and the window suggest.
#pragma once

#include "profiler/request/build_spec.h"

namespace opscope::profiler {

/// All of a build's keys, with their paths.
storage::Properties typed_keys(const BuildSpec& spec);

/// Those that a profile has. It may come from anyone, so none that starts a program is among them.
storage::Properties recorded_keys(const storage::Profile& profile, const storage::Build& build);

/// As `--build` takes it.
std::string spec_text(const std::string& name, const storage::Properties& keys);

}  // namespace opscope::profiler

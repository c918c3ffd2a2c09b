// What this machine can do at best, for the roofline.
#pragma once

#include <map>
#include <string>

#include "engine/core/options.h"

namespace opscope::engine {

/// The best of a few runs on the build's threads, in about a tenth of a second: `peak_bytes_per_s`
/// of copying or reading more than the caches hold, `peak_flops` of a large f32 matrix
/// multiplication, and `peak_flops_int8` and so on for each other type that the processor
/// multiplies in.
std::map<std::string, double> measure_ceilings(const Options& options);

}  // namespace opscope::engine

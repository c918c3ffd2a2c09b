// What a user asks to have recorded, and the flags that say so.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/files.h"
#include "profiler/recording/build_spec.h"

namespace opscope::profiler {

using Shapes = std::map<std::string, std::vector<int64_t>>;
using Dims = std::map<std::string, int64_t>;

struct RecordRequest {
    std::vector<std::string> models;
    std::vector<BuildSpec> builds;
    Shapes shapes;
    std::vector<Dims> sweep{{}};  ///< each model makes one case for each entry
    std::string data;
    std::string calibration_data;
    uint64_t seed = 0;
    double seconds = 20;
    double tolerance = 0.01;
    fs::path output;
    bool force = false;
    fs::path program = sibling_program("opscope");  ///< which is started as `PROGRAM worker`
};

/// Each is INPUT=1x3x224x224, with commas for crosses if preferred. A model's only input need not
/// be named.
Shapes parse_shapes(const std::vector<std::string>& texts);

/// Each is NAME=1,8,32. The result holds every combination.
std::vector<Dims> parse_sweep(const std::vector<std::string>& texts);

/// "1%" or "0.01".
double parse_tolerance(const std::string& text);

}  // namespace opscope::profiler

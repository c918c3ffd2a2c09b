// The recording that shows Opscope at work with nothing to download.
#pragma once

#include <string>
#include <vector>

namespace opscope::profiler {

inline constexpr const char* kDemoModel = "zoo:bert_tiny";
inline constexpr double kDemoSeconds = 14;

/// One thread each, which other programs disturb the least.
inline std::vector<std::string> demo_builds() {
    return {"int32:index=32,threads=1", "int64:index=64,threads=1", "signed:quant=signed,threads=1",
            "shifted:quant=shifted,threads=1"};
}

}  // namespace opscope::profiler

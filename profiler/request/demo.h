// The recording that shows Opscope at work with nothing to download.
#pragma once

#include <string>
#include <vector>

namespace opscope::profiler {

inline constexpr const char* kDemoModel = "zoo:bert_small";

inline std::vector<std::string> demo_builds() {
    return {"int32:index=32", "int64:index=64", "signed:quant=signed", "shifted:quant=shifted"};
}

}  // namespace opscope::profiler

// Shapes as people write them.
#pragma once

#include "common/text.h"

namespace opscope {

/// The pieces of "1x3x224x224", "1×3×224×224", "1,3,224,224" or "[1, 3, 224, 224]".
inline std::vector<std::string> size_words(std::string_view text) {
    std::string bare(trim(text));
    if ((bare.starts_with('[') && bare.ends_with(']')) ||
        (bare.starts_with('(') && bare.ends_with(')'))) {
        bare = bare.substr(1, bare.size() - (bare.ends_with(",)") ? 3 : 2));
    }
    constexpr std::string_view kTimes = "×";
    for (size_t at = 0; (at = bare.find(kTimes, at)) != std::string::npos;) {
        bare.replace(at, kTimes.size(), "x");
    }
    return split(bare, "xX,");
}

}  // namespace opscope

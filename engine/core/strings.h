// String elements. Each distinct text is stored once for the life of the process, so that a tensor
// of strings is a tensor of numbers which any kernel can move or test for equality.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope::engine {

/// Zero is the empty string.
using StringId = uint64_t;

StringId intern(std::string_view text);
const std::string& text_of(StringId id);

}  // namespace opscope::engine

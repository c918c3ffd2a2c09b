// Text on its way into HTML or XML, where a name from a file must stay text.
#pragma once

#include <string>
#include <string_view>

#include "common/text.h"

namespace opscope::profiler {

/// For an element or a quoted attribute. What XML does not allow at all becomes U+FFFD.
inline std::string markup_text(std::string_view text) {
    std::u32string escaped;
    for (const char32_t letter : from_utf8(printable(text))) {
        if (std::u32string_view(U"<>&\"'").find(letter) != std::u32string_view::npos) {
            escaped += from_utf8("&#" + std::to_string(letter) + ";");
        } else {
            const bool is_allowed =
                (letter < 0xD800 || letter >= 0xE000) && (letter | 1U) != 0xFFFF;
            escaped += is_allowed ? letter : U'\uFFFD';
        }
    }
    return to_utf8(escaped);
}

}  // namespace opscope::profiler

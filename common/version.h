// Which sources this program was built from.
#pragma once

#include <string_view>

namespace opscope {

/// Twelve hex digits, with "-dirty" if the checkout had other changes. "unknown" without Git.
std::string_view source_commit();

}  // namespace opscope

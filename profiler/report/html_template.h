// resources/report/, which the build puts into the program as one page.
#pragma once

#include <string_view>

namespace opscope::profiler {

/// It holds `{{data}}` once.
std::string_view html_template();

}  // namespace opscope::profiler

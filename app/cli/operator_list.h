// The operator table as the page docs/operators.md.
#pragma once

#include <string>

namespace opscope::cli {

std::string operator_list();

}  // namespace opscope::cli

// Each reader of users' files, as a function of bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::fuzz {

std::vector<std::string> target_names();

/// Reads the bytes, and uses the result as the product would. Returns whether they were accepted.
/// Any exception that leaves it is a fault.
bool try_input(const std::string& target, std::string_view bytes);

}  // namespace opscope::fuzz

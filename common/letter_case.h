// Upper and lower case by Unicode's rules for single letters, whatever the user's locale.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

enum class LetterCase : uint8_t { Lower, Upper };

std::u32string in_case(std::u32string letters, LetterCase wanted);

}  // namespace opscope

// Case and kinds of single letters by Unicode's rules, whatever the user's locale.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

enum class LetterCase : uint8_t { Lower, Upper };

std::u32string in_case(std::u32string letters, LetterCase wanted);

/// As Python's `isalnum` and `isspace`.
bool is_alphanumeric(char32_t letter);
bool is_white_space(char32_t letter);

}  // namespace opscope

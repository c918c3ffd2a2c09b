// Tells the text that any program's profile may hold from the names that someone chose.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace opscope::storage {

/// Whether it has only common words, numbers and punctuation: "onednn:jit_1x1:avx2".
bool is_common_text(std::string_view text);

/// With `replace`'s result in the place of each word that is not common.
std::string with_common_words(std::string_view text,
                              const std::function<std::string(std::string_view)>& replace);

/// Whether it is the type of a library's operator, and not of a program's own class or function.
bool is_common_type(std::string_view type);

}  // namespace opscope::storage

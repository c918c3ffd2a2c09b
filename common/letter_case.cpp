#include "common/letter_case.h"

#include <utf8proc.h>

namespace opscope {

std::u32string in_case(std::u32string letters, LetterCase wanted) {
    const auto convert = wanted == LetterCase::Upper ? utf8proc_toupper : utf8proc_tolower;
    for (char32_t& letter : letters) {
        if (letter != U'ß') {  // utf8proc gives it a capital, which Unicode's rules do not
            letter = convert(static_cast<int32_t>(letter));
        }
    }
    return letters;
}

bool is_alphanumeric(char32_t letter) {
    const char kind = *utf8proc_category_string(static_cast<int32_t>(letter));
    return kind == 'L' || kind == 'N';
}

bool is_white_space(char32_t letter) {
    const utf8proc_property_t& facts = *utf8proc_get_property(static_cast<int32_t>(letter));
    return facts.category == UTF8PROC_CATEGORY_ZS || facts.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
           facts.bidi_class == UTF8PROC_BIDI_CLASS_B || facts.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

}  // namespace opscope

#include "common/letter_case.h"

#include <clocale>
#include <cwctype>

#include "common/error.h"

namespace opscope {

std::u32string in_case(std::u32string letters, LetterCase wanted) {
    // NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): the C library's handle
    static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    require(unicode != nullptr, "changing case needs the locale C.UTF-8, which this system lacks");
    for (char32_t& letter : letters) {
        letter =
            wanted == LetterCase::Upper ? towupper_l(letter, unicode) : towlower_l(letter, unicode);
    }
    return letters;
}

}  // namespace opscope

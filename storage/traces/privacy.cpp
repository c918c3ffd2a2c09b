#include "storage/traces/privacy.h"

#include <pwd.h>
#include <re2/re2.h>
#include <unistd.h>

#include <array>
#include <cctype>

#include "common/environment.h"
#include "common/text.h"

namespace opscope::storage {
namespace {

std::string account_name() {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> buffer{};
    getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
    return found == nullptr ? "" : entry.pw_name;
}

// Only where it is not a part of a longer word.
void replace_word(std::string& text, std::string_view word, std::string_view replacement) {
    const auto in_word = [&](size_t i) {
        return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
    };
    for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string::npos;) {
        if (in_word(at - 1) || in_word(at + word.size())) {
            ++at;
        } else {
            text.replace(at, word.size(), replacement);
            at += replacement.size();
        }
    }
}

std::string valid_utf8(std::string_view text) {
    std::u32string letters = from_utf8(text);
    for (char32_t& letter : letters) {
        if (letter == 0 || (letter >= 0xD800 && letter < 0xE000) || letter > 0x10FFFF) {
            letter = U'\uFFFD';
        }
    }
    return to_utf8(letters);
}

}  // namespace

Scrubber::Scrubber() : home_(environment("HOME")) {
    home_.erase(home_.find_last_not_of('/') + 1);
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    add_host(host.data());
    for (const std::string& account : {account_name(), environment("USER")}) {
        words_.emplace_back(account, "user");
    }
}

void Scrubber::add_host(std::string_view host) {
    words_.emplace_back(host, "host");
    words_.emplace_back(host.substr(0, host.find('.')), "host");
}

std::string Scrubber::name(std::string_view text) const {
    static const RE2 home_folder(
        R"((^|[^\w./\\])(?:[A-Za-z]:|/[\w./-]*?)??[/\\]+(?:(?:home|Users|users)[/\\]+[^/\\:;,"')\]]+|root\b))");
    std::string clean = valid_utf8(text);
    if (clean.find_first_of("/\\") != std::string::npos) {
        replace_word(clean, home_, "~");
        RE2::GlobalReplace(&clean, home_folder, R"(\1~)");
    }
    return clean;
}

std::string Scrubber::free_text(std::string_view text) const {
    static const RE2 path(
        R"((^|[\s(<"'=:])(?:~|[A-Za-z]:)?[/\\](?:[^/\\\s]*[/\\])*([^/\\\s]+\.\w+))");
    std::string clean = name(text);
    if (clean.find_first_of("/\\") != std::string::npos) {
        RE2::GlobalReplace(&clean, path, R"(\1\2)");
    }
    for (const auto& [word, replacement] : words_) {
        replace_word(clean, word, replacement);
    }
    return clean;
}

}  // namespace opscope::storage

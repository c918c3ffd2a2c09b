#include "storage/sharing/vocabulary.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "storage/sharing/common_words.h"
#include "storage/traces/trace.h"

namespace opscope::storage {
namespace {

using WordSet = std::set<std::string, std::less<>>;

// A word ends at ASCII punctuation, and where a capital follows a small letter. Digits do not end
// one, or a random id would fall into pieces that are all common.
std::string with_each_word(std::string_view text,
                           const std::function<std::string(std::string_view)>& change) {
    const auto small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
    const auto capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
    const auto in_word = [&](char letter) {
        return small(letter) || capital(letter) || (letter >= '0' && letter <= '9') ||
               static_cast<unsigned char>(letter) > 127;
    };
    std::string result;
    for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
        if (!in_word(text[begin])) {
            result += text[begin];
            continue;
        }
        while (end < text.size() && in_word(text[end]) &&
               !(small(text[end - 1]) && capital(text[end]))) {
            ++end;
        }
        result += change(text.substr(begin, end - begin));
    }
    return result;
}

std::string listed_form(std::string_view word) {
    return without_numbers(to_lower(word));
}

bool is_common_word(std::string_view word) {
    static const WordSet words = [] {
        const std::vector<std::string> listed = split(kCommonWords, " ");
        WordSet all(listed.begin(), listed.end());
        with_each_word(kCommonTypes,
                       [&](auto part) { return *all.insert(listed_form(part)).first; });
        all.insert("#");
        return all;
    }();
    return words.contains(listed_form(word));
}

// The engine writes "QConv" for an int8 layer, and "ConvGrad" for a gradient.
bool is_listed_type(std::string_view type) {
    static const WordSet types = [] {
        const std::vector<std::string> listed = split(kCommonTypes, " ");
        return WordSet(listed.begin(), listed.end());
    }();
    constexpr std::string_view kMxnetGradient = "_backward_";
    type.remove_prefix(type.starts_with(kMxnetGradient) ? kMxnetGradient.size() : 0);
    type.remove_suffix(type.ends_with("Grad") ? 4 : 0);
    return types.contains(type) || (type.starts_with('Q') && types.contains(type.substr(1)));
}

}  // namespace

std::string with_common_words(std::string_view text,
                              const std::function<std::string(std::string_view)>& replace) {
    return with_each_word(text, [&](std::string_view word) {
        return is_common_word(word) ? std::string(word) : replace(word);
    });
}

bool is_common_text(std::string_view text) {
    return with_common_words(text, [](auto) { return std::string(); }).size() == text.size();
}

bool is_common_type(std::string_view type) {
    // PyTorch numbers its own gradients, and not those of a program's classes.
    static const RE2 of_pytorch(
        R"((?:autograd::engine::evaluate_function: )?)"
        R"((?:(?:aten|c10d|prims|quantized|torch::autograd)::\w+|\w+Backward\d))");
    if (RE2::FullMatch(std::string(type), of_pytorch)) {
        return is_common_text(type);
    }
    return std::ranges::all_of(split(type, "+"), is_listed_type);
}

}  // namespace opscope::storage

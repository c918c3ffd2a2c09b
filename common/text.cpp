#include "common/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "common/letter_case.h"

namespace opscope {
namespace {

constexpr char32_t kEscapes = 0xDC00;

template <typename Number>
std::optional<Number> parse(std::string_view text) {
    const std::string digits(trim(text));
    Number value{};
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    return error == std::errc{} && end == last ? std::optional(value) : std::nullopt;
}

size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), size_t{0});
    for (const char letter : a) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b.size(); ++j) {
            const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

std::string to_lower(std::string_view text) {
    return to_utf8(in_case(from_utf8(text), LetterCase::Lower));
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view kSpace = " \t\r\n";
    const size_t first = text.find_first_not_of(kSpace);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
    std::vector<std::string> pieces;
    while (true) {
        const size_t end = text.find_first_of(separators);
        pieces.emplace_back(text.substr(0, end));
        if (end == std::string_view::npos) {
            return pieces;
        }
        text.remove_prefix(end + 1);
    }
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
    return fmt::format("{}", fmt::join(pieces, separator));
}

std::optional<int64_t> parse_integer(std::string_view text) {
    return parse<int64_t>(text);
}

std::optional<double> parse_number(std::string_view text) {
    const auto value = parse<double>(text);
    return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string nearest(std::string_view word, std::span<const std::string> choices) {
    const std::string lower = to_lower(word);
    return *std::ranges::min_element(choices, {}, [&](const std::string& choice) {
        return edit_distance(lower, to_lower(choice));
    });
}

std::string printable(std::string_view text) {
    std::u32string letters = from_utf8(text);
    std::ranges::replace_if(
        letters,
        [](char32_t letter) {
            return utf8proc_category(static_cast<int32_t>(letter)) == UTF8PROC_CATEGORY_CC;
        },
        U'?');
    return to_utf8(letters);
}

std::u32string from_utf8(std::string_view text) {
    std::u32string letters;
    letters.reserve(text.size());
    while (!text.empty()) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
        int32_t letter = 0;
        const auto length = utf8proc_iterate(bytes, std::ssize(text), &letter);
        letters.push_back(length > 0 ? letter : kEscapes + *bytes);
        text.remove_prefix(length > 0 ? length : 1);
    }
    return letters;
}

std::string to_utf8(std::u32string_view letters) {
    std::string text;
    for (const char32_t letter : letters) {
        if (letter >= kEscapes + 0x80 && letter <= kEscapes + 0xFF) {
            text.push_back(static_cast<char>(letter - kEscapes));
            continue;
        }
        std::array<uint8_t, 4> bytes{};
        const auto length = utf8proc_encode_char(static_cast<int32_t>(letter), bytes.data());
        text.append(length > 0 ? std::string_view(reinterpret_cast<char*>(bytes.data()), length)
                               : "\uFFFD");
    }
    return text;
}

std::string shape_text(std::span<const int64_t> shape) {
    return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

std::string bytes_words(double bytes) {
    for (const char* unit : {"B", "KiB", "MiB"}) {
        if (bytes < 1023.5) {
            return fmt::format("{:.{}f} {}", bytes, bytes < 10 && *unit != 'B' ? 1 : 0, unit);
        }
        bytes /= 1024;
    }
    return fmt::format("{:.2f} GiB", bytes);
}

}  // namespace opscope

#include "common/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>

namespace opscope {
namespace {

constexpr char32_t kEscapes = 0xDC00;

}  // namespace
namespace {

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
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return lower;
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
    std::string safe(text);
    for (size_t i = 0; i < safe.size(); ++i) {
        const auto byte = static_cast<unsigned char>(safe[i]);
        const bool c1_control =
            byte == 0xC2 && i + 1 < safe.size() && static_cast<unsigned char>(safe[i + 1]) < 0xA0;
        if (c1_control) {
            safe.replace(i, 2, "?");
        } else if (byte < 0x20 || byte == 0x7F) {
            safe[i] = '?';
        }
    }
    return safe;
}

std::u32string from_utf8(std::string_view text) {
    std::u32string letters;
    while (!text.empty()) {
        const auto first = static_cast<uint8_t>(text[0]);
        const std::string_view bytes = text.substr(0, std::clamp(std::countl_one(first), 1, 4));
        char32_t letter = first & (0x7FU >> std::countl_one(first));
        for (const char next : bytes.substr(1)) {
            letter = letter << 6U | (static_cast<uint8_t>(next) & 0x3FU);
        }
        const bool valid = to_utf8({&letter, 1}) == bytes;
        letters.push_back(valid ? letter : kEscapes + first);
        text.remove_prefix(valid ? bytes.size() : 1);
    }
    return letters;
}

std::string to_utf8(std::u32string_view letters) {
    std::string text;
    for (const char32_t letter : letters) {
        if (letter < 0x80 || letter >> 7U == (kEscapes >> 7U) + 1) {
            text.push_back(static_cast<char>(letter));
            continue;
        }
        const int more = 1 + (letter >= 0x800 ? 1 : 0) + (letter >= 0x10000 ? 1 : 0);
        text.push_back(static_cast<char>(0xFF80U >> more | letter >> 6 * more));
        for (int i = more - 1; i >= 0; --i) {
            text.push_back(static_cast<char>(0x80U | (letter >> 6 * i & 0x3FU)));
        }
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

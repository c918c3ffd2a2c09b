// Small string routines for parsing flags and wording messages.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);

/// Splits at each of the `separators`, and keeps empty pieces.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// Both read the whole text, whatever the locale, or return nothing.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// The choice with the smallest edit distance to `word`. There must be at least one.
std::string nearest(std::string_view word, std::span<const std::string> choices);

/// Replaces control characters, so that a name from a file cannot drive a terminal.
std::string printable(std::string_view text);

/// A byte that is not part of valid UTF-8 becomes a lone surrogate, and so comes back as it was.
std::u32string from_utf8(std::string_view text);
std::string to_utf8(std::u32string_view letters);

/// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);

/// "512 B", "1.5 MiB".
std::string bytes_words(double bytes);

}  // namespace opscope

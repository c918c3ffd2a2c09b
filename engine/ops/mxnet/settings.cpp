#include "engine/ops/mxnet/settings.h"

#include <algorithm>
#include <limits>

#include "common/text.h"

namespace opscope::engine::mxnet {
namespace {

// In the order of MXNet's codes.
constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"float32", DType::F32},
    {"float64", DType::F64},
    {"float16", DType::F16},
    {"uint8", DType::U8},
    {"int32", DType::I32},
    {"int8", DType::I8},
    {"int64", DType::I64},
    {"bool", DType::Bool},
    {"int16", DType::I16},
    {"uint16", DType::U16},
    {"uint32", DType::U32},
    {"uint64", DType::U64},
    {"bfloat16", DType::BF16},
});

// Python 2 wrote an L after a long integer.
std::optional<int64_t> parse_long(std::string_view text) {
    text = trim(text);
    return parse_integer(text.ends_with('L') ? text.substr(0, text.size() - 1) : text);
}

std::optional<double> parse_real(std::string_view text) {
    const std::string word = to_lower(trim(text));
    if (word == "inf" || word == "-inf") {
        return std::numeric_limits<double>::infinity() * (word == "inf" ? 1 : -1);
    }
    return parse_number(word);
}

}  // namespace

DType dtype_from_code(int64_t code) {
    require(code >= 0 && code < std::ssize(kTypes), "element type {} is not one of MXNet's", code);
    return kTypes[code].second;
}

void Settings::refuse(std::string_view name, std::string_view expected) const {
    reject("{}='{:.80}' is not valid; it must be {}", name, text(name), expected);
}

bool Settings::has(std::string_view name) const {
    return attributes_->has(name) && text(name) != "None";
}

const std::string& Settings::text(std::string_view name) const {
    return attributes_->get<std::string>(name);
}

bool Settings::flag(std::string_view name, bool fallback) const {
    if (!has(name)) {
        return fallback;
    }
    const std::string value = to_lower(trim(text(name)));
    if (value != "true" && value != "1" && value != "false" && value != "0") {
        refuse(name, "True or False");
    }
    return value == "true" || value == "1";
}

int64_t Settings::integer(std::string_view name, std::optional<int64_t> fallback) const {
    if (fallback && !has(name)) {
        return *fallback;
    }
    const auto value = parse_long(text(name));
    if (!value || !std::in_range<int32_t>(*value)) {
        refuse(name, "an integer of 32 bits");
    }
    return *value;
}

int64_t Settings::positive(std::string_view name, std::optional<int64_t> fallback) const {
    const int64_t value = integer(name, fallback);
    if (value <= 0) {
        refuse(name, "above 0");
    }
    return value;
}

double Settings::number(std::string_view name, std::optional<double> fallback) const {
    if (fallback && !has(name)) {
        return *fallback;
    }
    const auto value = parse_real(text(name));
    if (!value) {
        refuse(name, "a number");
    }
    return *value;
}

std::string Settings::word(std::string_view name, std::string_view choices) const {
    return split(choices, " ")[attributes_->choice(name, choices)];
}

DType Settings::dtype(std::string_view name, DType fallback) const {
    if (!has(name)) {
        return fallback;
    }
    for (const auto& [spelling, type] : kTypes) {
        if (spelling == text(name)) {
            return type;
        }
    }
    refuse(name, "an element type, such as float32");
}

std::vector<std::string> Settings::items(std::string_view name) const {
    if (!has(name)) {
        return {};
    }
    std::string_view inside = trim(text(name));
    if ((inside.starts_with('(') && inside.ends_with(')')) ||
        (inside.starts_with('[') && inside.ends_with(']'))) {
        inside = inside.substr(1, inside.size() - 2);
    }
    std::vector<std::string> pieces = split(inside, ",");
    if (trim(pieces.back()).empty()) {
        pieces.pop_back();
    }
    return pieces;
}

Shape Settings::tuple(std::string_view name) const {
    Shape values;
    for (const std::string& item : items(name)) {
        const auto value = parse_long(item);
        if (!value || !std::in_range<int32_t>(*value)) {
            refuse(name, "a tuple of integers of 32 bits");
        }
        values.push_back(*value);
    }
    return values;
}

Shape Settings::per_axis(std::string_view name, size_t count, int64_t least) const {
    Shape values = tuple(name);
    if (values.empty()) {
        values.assign(count, least);
    }
    if (values.size() != count ||
        std::ranges::any_of(values, [&](int64_t value) { return value < least; })) {
        refuse(name, fmt::format("{} integers of at least {}", count, least));
    }
    return values;
}

std::vector<std::optional<int64_t>> Settings::bounds(std::string_view name) const {
    std::vector<std::optional<int64_t>> values;
    for (const std::string& item : items(name)) {
        values.push_back(parse_long(item));
        if (!values.back() && trim(item) != "None") {
            refuse(name, "a tuple of integers or None");
        }
    }
    return values;
}

std::vector<float> Settings::reals(std::string_view name, std::vector<float> fallback) const {
    if (!has(name)) {
        return fallback;
    }
    std::vector<float> values;
    for (const std::string& item : items(name)) {
        const auto value = parse_number(item);
        if (!value) {
            refuse(name, "a tuple of numbers");
        }
        values.push_back(static_cast<float>(*value));
    }
    if (values.empty()) {
        refuse(name, "a tuple of at least one number");
    }
    return values;
}

}  // namespace opscope::engine::mxnet

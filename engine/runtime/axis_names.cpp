#include "engine/runtime/axis_names.h"

#include <re2/re2.h>

#include "common/text.h"

namespace opscope::engine {

bool is_placeholder(std::string_view name) {
    static const RE2 pattern(R"([[:punct:] ]*|-\d+|none|null|unk|unknown|dyn|dynamic|any)");
    return RE2::FullMatch(to_lower(name), pattern);
}

bool is_made_up(std::string_view name) {
    static const RE2 pattern(R"(.|bs|.*\d|.*dynamic.*)");
    return RE2::FullMatch(to_lower(name), pattern);
}

AxisUse use_by_name(std::string_view name) {
    static const RE2 side("^[hw]$|height|width");
    static const RE2 channels("^c$|channel");
    static const RE2 length("^[lt]$|seq|len|time|step|token|past");
    const std::string lower = to_lower(name);
    if (lower.find("batch") != std::string::npos) {
        return AxisUse::Batch;
    }
    if (RE2::PartialMatch(lower, side)) {
        return AxisUse::Side;
    }
    if (RE2::PartialMatch(lower, channels)) {
        return AxisUse::Channels;
    }
    return RE2::PartialMatch(lower, length) ? AxisUse::Length : AxisUse::Unknown;
}

std::optional<Formula> formula_by_name(const std::string& name,
                                       const std::map<std::string, int>& numbers) {
    constexpr std::string_view kTotal = "total_";
    std::string text = name;
    if (name.starts_with(kTotal)) {
        text = fmt::format("past_{0}+{0}", name.substr(kTotal.size()));
    }
    Formula sum;
    size_t start = 0;
    for (const std::string& piece : split(text, "+-")) {
        Formula term = Formula::number(start > 0 && text[start - 1] == '-' ? -1 : 1);
        start += piece.size() + 1;
        for (const std::string& factor : split(piece, "*")) {
            const auto axis = numbers.find(std::string(trim(factor)));
            if (const std::optional<int64_t> number = parse_integer(trim(factor))) {
                term = term * Formula::number(static_cast<double>(*number));
            } else if (axis != numbers.end() && axis->first != name) {
                term = term * Formula::axis(axis->second);
            } else {
                return std::nullopt;
            }
        }
        sum = std::move(sum) + term;
    }
    return sum;
}

}  // namespace opscope::engine

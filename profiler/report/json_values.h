// How the reports write what may be absent, a change, and the whole document.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

template <typename T>
nlohmann::ordered_json or_null(const std::optional<T>& value) {
    return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

inline nlohmann::ordered_json text_or_null(const std::string& text) {
    return text.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(text);
}

inline nlohmann::ordered_json change_json(const Estimate& change) {
    return {{"ratio", or_null(change.ratio)},
            {"low", change.interval ? nlohmann::ordered_json(change.interval->low)
                                    : nlohmann::ordered_json()},
            {"high", change.interval ? nlohmann::ordered_json(change.interval->high)
                                     : nlohmann::ordered_json()},
            {"verdict", name_of(change.verdict)}};
}

inline std::string json_document(const nlohmann::ordered_json& root) {
    return root.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace opscope::profiler

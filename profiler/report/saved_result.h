// Results that a profile holds as JSON among the properties of its recording.
#pragma once

#include <algorithm>

#include "common/error.h"
#include "profiler/request/json_file.h"
#include "storage/profile.h"

namespace opscope::profiler {

template <typename Result>
std::shared_ptr<const Result> saved_result(const storage::Profile& profile, const char* key) try {
    const auto found = profile.recording.find(key);
    if (found == profile.recording.end()) {
        return nullptr;
    }
    return std::make_shared<const Result>(parse_json(found->second).get<Result>());
} catch (const std::exception& error) {
    reject("the profile's {} is damaged: {:.200}", key, error.what());
}

/// The value of an enumeration whose names these are.
template <typename Enum>
Enum named_among(std::span<const std::string_view> names, const std::string& name) {
    const auto found = std::ranges::find(names, name);
    require(found != names.end(), "'{}' is unknown", name);
    return static_cast<Enum>(found - names.begin());
}

}  // namespace opscope::profiler

#include "profiler/request/json_file.h"

#include <set>

#include "common/error.h"

namespace opscope::profiler {

nlohmann::json parse_json(std::string_view text) try {
    using Event = nlohmann::json::parse_event_t;
    constexpr int kDeepest = 256;
    std::vector<std::set<std::string>> keys;  // of each object that is open
    const auto watch = [&](int depth, Event event, const nlohmann::json& parsed) {
        require(depth <= kDeepest, "is nested deeper than the limit of {}", kDeepest);
        if (event == Event::object_start) {
            keys.emplace_back();
        } else if (event == Event::object_end) {
            keys.pop_back();
        } else if (event == Event::key) {
            require(keys.back().insert(parsed).second, "has the key '{}' twice in one object",
                    parsed.get<std::string>());
        }
        return true;
    };
    return nlohmann::json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
} catch (const nlohmann::json::exception& error) {
    const std::string_view words = error.what();
    reject("is not valid JSON: {:.200}", words.substr(words.find("] ") + 2));
}

nlohmann::json read_json_file(const fs::path& path, std::string_view wanted) {
    const std::string text = read_file(path);
    try {
        require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
                "is UTF-16; save it as UTF-8");
        return parse_json(text);
    } catch (const InputError& error) {
        reject("{}: {}; give {}", path.string(), error.what(), wanted);
    }
}

}  // namespace opscope::profiler

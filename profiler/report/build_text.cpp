#include "profiler/report/build_text.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "profiler/recording/identity.h"
#include "profiler/report/next_step.h"

namespace opscope::profiler {
namespace {

bool is_plain_word(std::string_view word) {
    return !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter == '-';
    });
}

}  // namespace

storage::Properties typed_keys(const BuildSpec& spec) {
    storage::Properties keys = spec.options;
    keys.insert(
        {{"model", spec.model}, {"python", spec.python}, {"worker", shell_line(spec.worker)}});
    std::erase_if(keys, [](const auto& entry) { return entry.second.empty(); });
    return keys;
}

storage::Properties recorded_keys(const storage::Profile& profile, const storage::Build& build) {
    storage::Properties keys = asked_build(profile, build).keys;
    if (build.options.contains("model")) {
        keys["model"] = build.options.at("model");
    }
    std::erase_if(keys, [](const auto& entry) {
        const std::string key = to_lower(entry.first);
        return !is_plain_word(key) || key == "worker" || key == "python" || key == "recipe";
    });
    if (const auto rules = keys.find(engine::kRulesKey); rules != keys.end()) {
        try {
            rules->second = engine::rules_text(engine::parse_rules(rules->second));
        } catch (const InputError&) {
            keys.erase(rules);
        }
    }
    return keys;
}

std::string spec_text(const std::string& name, const storage::Properties& keys) {
    std::vector<std::string> pairs;
    for (const auto& [key, value] : keys) {
        // The rules are a list of pairs already.
        pairs.push_back(key == engine::kRulesKey ? value
                                                 : key + "=" + join(split(value, ","), "\\,"));
    }
    const bool is_named = is_plain_word(name) && name != "default";
    return (is_named ? name + ":" : "") + (pairs.empty() ? "default" : join(pairs, ","));
}

}  // namespace opscope::profiler

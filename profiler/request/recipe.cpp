#include "profiler/request/recipe.h"

#include "common/error.h"
#include "profiler/request/json_file.h"

namespace opscope::profiler {
namespace {

std::vector<engine::NodeRule> rules_in(const nlohmann::json& recipe) {
    require(recipe.is_array(), R"(a recipe is a list of rules, such as ["quant@*/dense/*=none"])");
    std::vector<engine::NodeRule> rules;
    for (const nlohmann::json& rule : recipe) {
        require(rule.is_string(), "rule {} is not a text; write \"KEY@PATTERN=VALUE\"",
                rules.size() + 1);
        rules.push_back(engine::parse_rule(rule.get<std::string>()));
    }
    return rules;
}

}  // namespace

std::vector<engine::NodeRule> read_recipe(const fs::path& path) {
    const nlohmann::json recipe = read_json_file(path, "a recipe");
    try {
        return rules_in(recipe);
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

std::string recipe_text(std::span<const engine::NodeRule> rules) {
    nlohmann::json recipe = nlohmann::json::array();
    for (const auto& [key, pattern, value] : rules) {
        recipe.push_back(fmt::format("{}@{}={}", key, pattern, value));
    }
    return recipe.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace opscope::profiler

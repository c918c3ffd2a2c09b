#include "profiler/request/build_spec.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "profiler/request/recipe.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

constexpr auto kNone = std::string_view::npos;

size_t word_length(std::string_view text) {
    return std::ranges::find_if_not(text,
                                    [](char c) {
                                        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                                               (c >= '0' && c <= '9') || c == '_' || c == '-' ||
                                               c == '.';
                                    }) -
           text.begin();
}

// Whether the text starts with a word, and `mark` follows it.
bool starts_with_word(std::string_view text, char mark) {
    text = trim(text);
    const size_t length = word_length(text);
    return length > 0 && trim(text.substr(length)).starts_with(mark);
}

// A comma ends a value only before "word=" or "word@", and "\," is a comma in any place.
std::vector<std::string> split_pairs(std::string_view text) {
    std::vector<std::string> pairs(1);
    for (size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i).starts_with("\\,")) {
            pairs.back() += text[++i];
        } else if (text[i] == ',' && (starts_with_word(text.substr(i + 1), '=') ||
                                      starts_with_word(text.substr(i + 1), '@'))) {
            pairs.emplace_back();
        } else {
            pairs.back() += text[i];
        }
    }
    return pairs;
}

// Quotes group words. Nothing else is special, since no shell sees the command.
std::vector<std::string> split_command(std::string_view text) {
    std::vector<std::string> words;
    bool in_word = false;
    char quote = 0;
    for (const char c : text) {
        if (quote == 0 && (c == ' ' || c == '\t')) {
            in_word = false;
            continue;
        }
        if (!std::exchange(in_word, true)) {
            words.emplace_back();
        }
        if (quote == 0 && (c == '"' || c == '\'')) {
            quote = c;
        } else if (c == quote) {
            quote = 0;
        } else {
            words.back() += c;
        }
    }
    require(quote == 0, "the worker's command has a quote that is not closed");
    return words;
}

void add_pair(BuildSpec& spec, std::string_view pair, const fs::path& folder,
              std::set<std::string>& seen) {
    if (starts_with_word(pair, '@')) {
        return spec.add_rules({engine::parse_rule(pair)});
    }
    const size_t equals = pair.find('=');
    const std::string_view written = trim(pair.substr(0, equals));
    std::string key = to_lower(written);
    const std::vector<std::string> keys = build_keys();
    const bool is_argument = key.starts_with(kArgumentPrefix) && key != kArgumentPrefix;
    if (is_argument) {  // whose name and value keep their case
        key = fmt::format("{}{}", kArgumentPrefix, written.substr(kArgumentPrefix.size()));
    } else if (std::ranges::count(keys, key) == 0) {
        reject("unknown build key '{}'; did you mean '{}'? The keys are: {}", key,
               nearest(key, keys), join(keys, ", "));
    }
    const std::string value(equals == kNone ? "" : trim(pair.substr(equals + 1)));
    require(!value.empty(), "key '{0}' has no value; write {0}=VALUE", key);
    require(seen.insert(key).second, "key '{}' is given twice", key);
    if (key == "model") {
        spec.model = value;
    } else if (key == "python") {
        spec.python = value;
    } else if (key == "recipe") {
        spec.add_rules(read_recipe(folder / value));
    } else if (key == "worker") {
        spec.worker = split_command(value);
    } else {
        const auto row = std::ranges::find(engine::option_keys(), key, &engine::OptionKey::name);
        const bool keeps_case = row == engine::option_keys().end() ? is_argument : row->keeps_case;
        spec.options[key] = keeps_case ? value : to_lower(value);
    }
}

bool is_named(std::string_view text) {
    return starts_with_word(text, ':');
}

}  // namespace

std::string public_name(const std::string& model) {
    const std::string whole = model.substr(0, model.find_last_not_of('/') + 1);  // of a folder too
    return whole.substr(whole.rfind('/') + 1);
}

storage::Properties BuildSpec::public_options() const {
    storage::Properties all = options;
    for (auto& [key, value] : all) {
        if (key.starts_with(kArgumentPrefix)) {
            value = public_name(value);
        }
    }
    if (!model.empty()) {
        all["model"] = public_name(model);
    }
    if (!python.empty()) {
        all["python"] = public_name(python);
    }
    if (!worker.empty()) {
        std::vector<std::string> words(worker.size());
        std::ranges::transform(worker, words.begin(), public_name);
        all["worker"] = join(words, " ");
    }
    return all;
}

std::string BuildSpec::other_runtime() const {
    return options.contains("runtime") && options.at("runtime") != "opscope" ? options.at("runtime")
                                                                             : "";
}

bool BuildSpec::is_quantized() const {
    return engine::parse_options(options).anywhere(engine::is_quantized);
}

bool BuildSpec::needs_calibration() const {
    return engine::parse_options(options).anywhere(engine::needs_calibration);
}

std::vector<engine::NodeRule> BuildSpec::rules() const {
    return engine::parse_options(options).rules;
}

void BuildSpec::add_rules(const std::vector<engine::NodeRule>& more) {
    if (!more.empty()) {
        std::string& text = options[engine::kRulesKey];
        text += (text.empty() ? "" : ",") + engine::rules_text(more);
    }
}

bool BuildSpec::uses_gpu() const {
    return engine::parse_options(options).backend == engine::BackendKind::Cuda;
}

std::vector<std::string> build_keys() {
    std::vector<std::string> keys;
    for (const engine::OptionKey& key : engine::option_keys()) {
        keys.emplace_back(key.name);
    }
    keys.insert(keys.end(), {"recipe", "model", "worker"});
    for (const RuntimeKey& key : runtime_keys()) {
        keys.emplace_back(key.name);
    }
    return keys;
}

BuildSpec parse_build(std::string_view text, const fs::path& folder) try {
    BuildSpec spec;
    std::string_view pairs = trim(text);
    if (is_named(pairs)) {
        spec.name = trim(pairs.substr(0, pairs.find(':')));
        pairs = trim(pairs.substr(pairs.find(':') + 1));
    }
    const bool is_default = pairs.empty() || to_lower(pairs) == "default";
    std::set<std::string> seen;
    for (const std::string& pair : is_default ? std::vector<std::string>{} : split_pairs(pairs)) {
        add_pair(spec, pair, folder, seen);
    }
    engine::parse_options(spec.options);
    check_runtime(spec);
    if (spec.name.empty() && (pairs.find('/') == kNone || (spec.public_options() == spec.options &&
                                                           !seen.contains("recipe")))) {
        spec.name = is_default ? "default" : pairs;
    } else if (spec.name.empty()) {  // the name is saved, so it must hold no path
        for (const auto& [key, value] : spec.public_options()) {
            spec.name += (spec.name.empty() ? "" : ",") +
                         (key == engine::kRulesKey ? value : fmt::format("{}={}", key, value));
        }
    }
    return spec;
} catch (const InputError& error) {
    reject("build '{}': {}", text, error.what());
}

std::vector<BuildSpec> parse_builds(const std::vector<std::string>& texts, int threads,
                                    const fs::path& folder) {
    std::vector<BuildSpec> specs;
    std::set<std::string> names;
    for (const std::string& text : texts.empty() ? std::vector<std::string>{"default"} : texts) {
        BuildSpec spec = parse_build(text, folder);
        const std::string wanted = spec.name;
        for (int number = 2; !names.insert(spec.name).second; ++number) {
            require(!is_named(text), "two builds are named '{}'; give each its own name", wanted);
            spec.name = fmt::format("{}#{}", wanted, number);
        }
        if (threads != 0) {
            spec.options.emplace("threads", std::to_string(threads));
            engine::parse_options(spec.options);
        }
        specs.push_back(std::move(spec));
    }
    return specs;
}

}  // namespace opscope::profiler

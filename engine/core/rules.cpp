// Keys for single nodes: their text, and the options that they leave a node with.
#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"

namespace opscope::engine {
namespace {

constexpr auto kNodeKeys = std::to_array<std::string_view>(
    {"index", "quant", "smooth", "calibration", "scales", "weight-bits", "precision", "backend",
     "kernels", "broadcast", "batchnorm", "reshape", "fusion"});

Options without_rules(Options options) {
    options.rules.clear();
    options.binding = {};
    return options;
}

void apply_rule(Options& options, const NodeRule& rule) {
    set_option(options, rule.key, rule.value);
    if (rule.key == "backend" && options.kernels == Kernels::Auto) {
        options.kernels = Kernels::Library;  // as for a whole build
    }
}

}  // namespace

std::span<const std::string_view> node_keys() {
    return kNodeKeys;
}

NodeRule parse_rule(std::string_view text) {
    const size_t at = text.find('@');
    const size_t equals = text.rfind('=');
    require(at < equals && equals != std::string_view::npos,
            "'{}' is no rule; write KEY@PATTERN=VALUE", text);
    NodeRule rule{to_lower(trim(text.substr(0, at))),
                  std::string(trim(text.substr(at + 1, equals - at - 1))),
                  to_lower(trim(text.substr(equals + 1)))};
    require(std::ranges::count(kNodeKeys, rule.key) > 0,
            "the key '{}' takes no pattern; these do: {}", rule.key,
            join(std::vector<std::string>(kNodeKeys.begin(), kNodeKeys.end()), ", "));
    require(!rule.pattern.empty(), "'{}' names no node; write KEY@PATTERN=VALUE", text);
    require(rule.key != "backend" || rule.value != "cuda",
            "backend=cuda belongs to a whole build, and takes no pattern");
    Options checked;
    apply_rule(checked, rule);
    return rule;
}

std::string rules_text(std::span<const NodeRule> rules) {
    std::vector<std::string> texts;
    for (const auto& [key, pattern, value] : rules) {
        texts.push_back(fmt::format("{}@{}={}", key, join(split(pattern, ","), "\\,"), value));
    }
    return join(texts, ",");
}

std::vector<NodeRule> parse_rules(std::string_view text) {
    std::vector<NodeRule> rules;
    std::string rule;
    for (const std::string& piece : text.empty() ? std::vector<std::string>{} : split(text, ",")) {
        rule += piece;
        if (rule.ends_with('\\')) {
            rule.back() = ',';
        } else {
            rules.push_back(parse_rule(std::exchange(rule, {})));
        }
    }
    return rules;
}

RuleBinding& RuleBinding::operator=(RuleBinding&& other) noexcept {
    rules_of = std::move(other.rules_of);
    outcomes_.clear();
    return *this;
}

const Options& Options::of(std::span<const int> sources) const {
    if (binding.rules_of.empty()) {
        return *this;
    }
    std::vector<int> numbers;
    for (const int source : sources) {
        if (const auto found = binding.rules_of.find(source); found != binding.rules_of.end()) {
            numbers.insert(numbers.end(), found->second.begin(), found->second.end());
        }
    }
    if (numbers.empty()) {
        return *this;
    }
    std::ranges::sort(numbers);
    std::shared_ptr<const Options>& outcome = binding.outcomes_[numbers];
    if (!outcome) {
        Options own = without_rules(*this);
        for (const int number : numbers) {
            apply_rule(own, rules[number]);
        }
        outcome = std::make_shared<const Options>(std::move(own));
    }
    return *outcome;
}

bool Options::anywhere(bool (*test)(const Options&)) const {
    const Options plain = without_rules(*this);
    return test(plain) || std::ranges::any_of(rules, [&](const NodeRule& rule) {
               Options own = plain;
               apply_rule(own, rule);
               return test(own);
           });
}

}  // namespace opscope::engine

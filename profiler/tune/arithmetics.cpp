#include "profiler/tune/arithmetics.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "engine/graph/node_options.h"

namespace opscope::profiler {
namespace {

constexpr auto kArithmetics = std::to_array<Arithmetic>({
    {"static int8", "quant", "shifted", false, true},
    {"static int8, smoothed", "quant", "shifted", true},
    {"dynamic int8", "quant", "dynamic"},
    {"dynamic int8, smoothed", "quant", "dynamic", true},
    {"bf16", "precision", "bf16", false, true},
    {"int8 weights", "quant", "int8-weights"},
    {"int4 weights", "quant", "int4"},
});

constexpr const char* kSmoothing = "0.5";

std::vector<std::string> patterns_for(const std::vector<std::string>& names,
                                      std::span<const engine::SourceNode> sources) {
    static const RE2 number("[0-9]+");
    const std::set<std::string> wanted(names.begin(), names.end());
    std::set<std::string> covered;
    std::vector<std::string> patterns;
    for (const std::string& name : names) {
        if (covered.contains(name)) {
            continue;
        }
        std::string pattern = name;
        RE2::GlobalReplace(&pattern, number, "*");
        std::set<std::string> named;
        for (const int node : engine::nodes_named(pattern, sources)) {
            named.insert(engine::source_name(sources, node));
        }
        const bool is_exact = named.size() > 1 && std::ranges::includes(wanted, named);
        patterns.push_back(is_exact ? pattern : name);
        if (is_exact) {
            covered.merge(named);
        }
    }
    return patterns;
}

// The last entry is for the operators of no group that is picked.
std::vector<double> group_times(std::span<const LayerGroup> groups, const Picks& picks,
                                std::span<const OperatorTime> times) {
    std::map<std::string, size_t> group_of;
    for (size_t group = 0; group < groups.size(); ++group) {
        for (const std::string& node :
             picks[group] < 0 ? std::vector<std::string>{} : groups[group].nodes) {
            group_of[node] = group;
        }
    }
    std::vector<double> sums(groups.size() + 1);
    for (const OperatorTime& time : times) {
        std::set<size_t> owners;
        for (const std::string& node : time.nodes) {
            // What a conversion adds to a file is named after its layer and a colon.
            for (const std::string& name : {node, node.substr(0, node.rfind(':'))}) {
                if (group_of.contains(name)) {
                    owners.insert(group_of[name]);
                }
            }
        }
        sums.back() += owners.empty() ? time.ms : 0;
        for (const size_t owner : owners) {
            sums[owner] += time.ms / static_cast<double>(owners.size());
        }
    }
    return sums;
}

}  // namespace

std::span<const Arithmetic> arithmetics() {
    return kArithmetics;
}

std::vector<engine::NodeRule> recipe_of(std::span<const LayerGroup> groups, const Picks& picks,
                                        std::span<const engine::SourceNode> sources) {
    std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string>> names;
    for (size_t group = 0; group < groups.size(); ++group) {
        for (const std::string& node :
             picks[group] < 0 ? std::vector<std::string>{} : groups[group].nodes) {
            const Arithmetic& arithmetic = kArithmetics[picks[group]];
            names[{arithmetic.key, arithmetic.value}].push_back(node);
            if (arithmetic.smooths) {
                names[{"smooth", kSmoothing}].push_back(node);
            }
        }
    }
    std::vector<engine::NodeRule> rules;
    for (const auto& [setting, nodes] : names) {
        for (std::string& pattern : patterns_for(nodes, sources)) {
            rules.push_back(
                {std::string(setting.first), std::move(pattern), std::string(setting.second)});
        }
    }
    return rules;
}

std::map<std::string, int> count_layers(std::span<const LayerGroup> groups, const Picks& picks) {
    std::map<std::string, int> counts;
    for (size_t group = 0; group < groups.size(); ++group) {
        counts[std::string(picks[group] < 0 ? "f32" : kArithmetics[picks[group]].name)] +=
            static_cast<int>(groups[group].nodes.size());
    }
    return counts;
}

std::vector<double> savings(std::span<const LayerGroup> groups, const Picks& picks,
                            std::span<const OperatorTime> before,
                            std::span<const OperatorTime> after) {
    std::vector<double> saved = group_times(groups, picks, before);
    const std::vector<double> then = group_times(groups, picks, after);
    const double elsewhere = saved.back() - then.back();
    saved.pop_back();
    const double in_layers = std::accumulate(saved.begin(), saved.end(), 0.0);
    for (size_t group = 0; group < saved.size() && in_layers > 0; ++group) {
        saved[group] += elsewhere * saved[group] / in_layers - then[group];
    }
    return saved;
}

}  // namespace opscope::profiler

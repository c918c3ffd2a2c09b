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
    {"smoothed static int8", "quant", "shifted", true},
    {"dynamic int8", "quant", "dynamic"},
    {"smoothed dynamic int8", "quant", "dynamic", true},
    {"bf16", "precision", "bf16", false, true},
    {"int8 weights", "quant", "int8-weights"},
    {"int4 weights", "quant", "int4"},
});

constexpr const char* kSmoothing = "0.5";

// A layer, and a pattern for all of its group.
struct NamedLayer {
    std::string name;
    std::string family;
};

std::string family_of(const std::vector<std::string>& names) {
    std::string start = names.front();
    std::string end = names.front();
    for (const std::string& name : names) {
        start.erase(std::ranges::mismatch(start, name).in1, start.end());
        while (!name.ends_with(end)) {
            end.erase(0, 1);
        }
    }
    return names.size() == 1 ? start : start + "*" + end;
}

std::string without_numbers(std::string pattern) {
    static const RE2 number("[0-9*]+");
    RE2::GlobalReplace(&pattern, number, "*");
    return pattern;
}

std::vector<std::string> patterns_for(const std::vector<NamedLayer>& layers,
                                      std::span<const engine::SourceNode> sources) {
    std::set<std::string> wanted;
    std::ranges::transform(layers, std::inserter(wanted, wanted.end()), &NamedLayer::name);
    std::set<std::string> covered;
    std::vector<std::string> patterns;
    for (const auto& [name, family] : layers) {
        for (const std::string& pattern :
             {without_numbers(family), without_numbers(name), family}) {
            std::set<std::string> named;
            for (const int node : covered.contains(name) ? std::vector<int>{}
                                                         : engine::nodes_named(pattern, sources)) {
                named.insert(engine::source_name(sources, node));
            }
            if (named.size() > 1 && named.contains(name) && std::ranges::includes(wanted, named)) {
                patterns.push_back(pattern);
                covered.merge(named);
            }
        }
        if (!covered.contains(name)) {
            patterns.push_back(name);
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
    std::map<std::pair<std::string_view, std::string_view>, std::vector<NamedLayer>> names;
    for (size_t group = 0; group < groups.size(); ++group) {
        for (const std::string& node :
             picks[group] < 0 ? std::vector<std::string>{} : groups[group].nodes) {
            const Arithmetic& arithmetic = kArithmetics[picks[group]];
            names[{arithmetic.key, arithmetic.value}].push_back(
                {node, family_of(groups[group].nodes)});
            if (arithmetic.smooths) {
                names[{"smooth", kSmoothing}].push_back({node, family_of(groups[group].nodes)});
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
    constexpr double kLeastGain = 0.08;  // below which a quick measurement shows only noise
    std::vector<double> saved = group_times(groups, picks, before);
    const std::vector<double> then = group_times(groups, picks, after);
    const double in_layers = std::accumulate(saved.begin(), saved.end() - 1, 0.0);
    // Where the layers are a small part of the model, the rest's change is mostly its noise.
    const double elsewhere = std::clamp(saved.back() - then.back(), -in_layers / 2, in_layers / 4);
    saved.pop_back();
    for (size_t group = 0; group < saved.size() && in_layers > 0; ++group) {
        const double own = saved[group];
        saved[group] += elsewhere * own / in_layers - then[group];
        saved[group] = saved[group] > kLeastGain * own ? saved[group] : 0;
    }
    return saved;
}

}  // namespace opscope::profiler

#include "profiler/explain/changes.h"

#include <algorithm>

#include "common/text.h"
#include "engine/graph/node_options.h"
#include "profiler/explain/reasons.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

std::vector<engine::NodeRule> rules_among(const BuildSpec& spec, const KeyChange& keys,
                                          bool wanted) {
    std::vector<engine::NodeRule> rules = spec.rules();
    std::erase_if(rules, [&](const engine::NodeRule& rule) {
        return (std::ranges::count(keys, rule.key) > 0) != wanted;
    });
    return rules;
}

// All that a build says of each key, as a text.
storage::Properties settings_of(const BuildSpec& spec) {
    storage::Properties settings = spec.options;
    settings.erase(engine::kRulesKey);
    for (const engine::OptionKey& key : engine::option_keys()) {
        const std::string usual = split(key.choices, " ").front();
        if (const auto given = settings.find(std::string(key.name));
            given != settings.end() && given->second == usual && key.name != "backend") {
            settings.erase(given);
        }
    }
    for (const engine::NodeRule& rule : spec.rules()) {
        settings[rule.key] += engine::rules_text({&rule, 1});
    }
    settings[kModelKey] = spec.model;
    settings["worker"] = join(spec.worker, "\n");
    settings["python"] = spec.python;
    return settings;
}

engine::Options bound_options(const BuildSpec& spec, const storage::Build& build) {
    std::vector<engine::SourceNode> sources;
    sources.reserve(build.nodes.size());
    for (const storage::SourceNode& node : build.nodes) {
        sources.push_back({.name = node.name});
    }
    engine::Options options = engine::parse_options(spec.options);
    bind_rules(options, sources);
    return options;
}

// The rules that give one node the options `after` in place of `before`.
std::vector<engine::NodeRule> rules_between(const engine::Options& before,
                                            const engine::Options& after, int node) {
    std::vector<engine::NodeRule> rules;
    const engine::OptionMap from = engine::node_values(before);
    const engine::OptionMap to = engine::node_values(after);
    for (const std::string_view name : engine::node_keys()) {
        const std::string key(name);
        // A back end alone would also choose the library's kernels.
        if (from.at(key) != to.at(key) ||
            (key == "kernels" && from.at("backend") != to.at("backend"))) {
            rules.push_back({key, fmt::format("#{}", node), to.at(key)});
        }
    }
    return rules;
}

std::set<int> nodes_in(const Comparison& comparison, const OperatorRow& row) {
    std::set<int> nodes;
    for (const auto& [build, operators] :
         {std::pair{comparison.baseline.build, &row.match.baseline},
          {comparison.candidate.build, &row.match.candidate}}) {
        for (const int op : *operators) {
            nodes.insert(build->operators[op].nodes.begin(), build->operators[op].nodes.end());
        }
    }
    return nodes;
}

}  // namespace

std::vector<KeyChange> key_changes(const BuildSpec& baseline, const BuildSpec& candidate) {
    storage::Properties before = settings_of(baseline);
    storage::Properties after = settings_of(candidate);
    std::set<std::string> differing;
    for (const auto* settings : {&before, &after}) {
        for (const auto& [key, value] : storage::Properties(*settings)) {
            if (before[key] != after[key]) {
                differing.insert(key);
            }
        }
    }
    std::vector<KeyChange> changes;
    const auto gather = [&](const std::string& leader, const auto& follows) {
        if (differing.erase(leader) > 0) {
            KeyChange& change = changes.emplace_back(KeyChange{leader});
            std::ranges::copy_if(differing, std::back_inserter(change), follows);
            std::erase_if(differing, follows);
        }
    };
    // Another program takes other keys, and perhaps another kind of model.
    for (const char* program : {"runtime", "worker"}) {
        gather(program, [&](const std::string& key) {
            return key != "threads" && key != "cpus" &&
                   (key != kModelKey || !needs_onnx_file(baseline) || !needs_onnx_file(candidate));
        });
    }
    gather("quant", [](const std::string& key) {
        return std::ranges::count(
                   split("smooth calibration calibration-batches scales keep-f32 weight-bits", " "),
                   key) > 0;
    });
    for (const std::string& key : differing) {
        changes.push_back({key});
    }
    return changes;
}

BuildSpec with_keys(BuildSpec baseline, const BuildSpec& candidate, const KeyChange& keys) {
    const std::vector<engine::NodeRule> kept = rules_among(baseline, keys, false);
    baseline.options.erase(engine::kRulesKey);
    baseline.add_rules(kept);
    baseline.add_rules(rules_among(candidate, keys, true));
    for (const std::string& key : keys) {
        baseline.options.erase(key);
        if (candidate.options.contains(key)) {
            baseline.options[key] = candidate.options.at(key);
        }
        baseline.model = key == kModelKey ? candidate.model : baseline.model;
        baseline.worker = key == "worker" ? candidate.worker : baseline.worker;
        baseline.python = key == "python" ? candidate.python : baseline.python;
    }
    engine::parse_options(baseline.options);
    check_runtime(baseline);
    return baseline;
}

void NodeChange::add(const NodeChange& other) {
    nodes.insert(nodes.end(), other.nodes.begin(), other.nodes.end());
    rows.insert(other.rows.begin(), other.rows.end());
    rules.insert(rules.end(), other.rules.begin(), other.rules.end());
    regions.insert(regions.end(), other.regions.begin(), other.regions.end());
}

bool is_by_nodes(const Comparison& comparison, const BuildSpec& baseline,
                 const BuildSpec& candidate, const KeyChange& keys) {
    const auto is_built_in = [](const BuildSpec& spec) {
        return spec.worker.empty() && spec.other_runtime().empty();
    };
    return is_built_in(baseline) && is_built_in(candidate) && baseline.model == candidate.model &&
           baseline.uses_gpu() == candidate.uses_gpu() && !comparison.baseline.model_case->train &&
           !baseline.options.contains("keep-f32") &&
           std::ranges::all_of(keys, [](const std::string& key) {
               return key == "keep-f32" || std::ranges::count(engine::node_keys(), key) > 0;
           });
}

std::vector<NodeChange> node_changes(const Comparison& comparison, const BuildSpec& baseline,
                                     const BuildSpec& candidate, const KeyChange& keys) {
    const storage::Build& build = *comparison.baseline.build;
    const engine::Options before = bound_options(baseline, build);
    const engine::Options after = bound_options(with_keys(baseline, candidate, keys), build);
    std::vector<NodeChange> changes;
    std::map<int, size_t> owners;  // of the nodes so far
    for (int row = 0; row < std::ssize(comparison.rows); ++row) {
        if (runs_alike(comparison, comparison.rows[row])) {
            continue;
        }
        NodeChange change{.rows = {row}};
        size_t owner = changes.size();
        std::vector<int> fresh;
        for (const int node : nodes_in(comparison, comparison.rows[row])) {
            const auto rules = rules_between(before.of({&node, 1}), after.of({&node, 1}), node);
            if (owners.contains(node)) {
                owner = owners[node];
            } else if (!rules.empty()) {
                change.add({.nodes = {node_name(build, node)}, .rules = rules});
                fresh.push_back(node);
            }
        }
        for (const int node : fresh) {
            owners[node] = owner;
        }
        if (owner < changes.size()) {
            changes[owner].add(change);
        } else if (!fresh.empty()) {
            changes.push_back(std::move(change));
        }
    }
    return changes;
}

std::set<int> rows_with(const Comparison& comparison, bool of_candidate,
                        const std::vector<int>& nodes) {
    const storage::Build& build =
        *(of_candidate ? comparison.candidate : comparison.baseline).build;
    std::set<int> rows;
    for (int row = 0; row < std::ssize(comparison.rows); ++row) {
        const Match& match = comparison.rows[row].match;
        for (const int op : of_candidate ? match.candidate : match.baseline) {
            if (std::ranges::find_first_of(build.operators[op].nodes, nodes) !=
                build.operators[op].nodes.end()) {
                rows.insert(row);
            }
        }
    }
    return rows;
}

}  // namespace opscope::profiler

#include "profiler/analysis/matching.h"

#include <algorithm>
#include <array>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <string>

#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/matching_modules.h"

namespace opscope::profiler {
namespace {

using Keys = std::vector<std::string>;

struct Twin {
    int node = -1;  // in the baseline
    MatchRule rule = MatchRule::None;
};

// A trace gives a result's shape as it lies in memory: with its axes in any order, and perhaps its
// channels padded to a `block`. Most traces give none, and a type alone is too little.
Keys traced_place(const storage::SourceNode& node, int64_t block) {
    std::vector<int64_t> sizes = node.shape;
    for (int64_t& size : sizes) {
        size = size / block + (size % block > 0 ? 1 : 0);
    }
    std::ranges::sort(sizes);
    return sizes.empty() ? Keys{} : Keys{node.type + " " + shape_text(sizes)};
}

// For each of the candidate's nodes, its twin in the baseline.
class TwinFinder {
public:
    TwinFinder(const storage::Build& baseline, const storage::Build& candidate)
        : nodes_{baseline.nodes, candidate.nodes},
          twins_(candidate.nodes.size()),
          paired_{std::vector<bool>(baseline.nodes.size()), std::vector<bool>(twins_.size())} {
        const BothSides<std::string> modules = shared_modules(baseline, candidate);
        for (int side = 0; side < 2; ++side) {
            for (size_t i = 0; i < nodes_[side].size(); ++i) {
                nodes_[side][i].module = modules[side].empty() ? "" : modules[side][i];
            }
        }
    }

    std::vector<Twin> find(bool same_model, bool traced) {
        if (same_model) {
            for (int i = 0; i < std::ssize(twins_); ++i) {
                pair(i, i, MatchRule::Source);
            }
            return twins_;
        }
        pair_by(MatchRule::Name, [](const storage::SourceNode& node) { return Keys{node.name}; });
        // ONNX Runtime's quantizer appends this to the name of each node that it replaces.
        pair_by(MatchRule::Name, [](const storage::SourceNode& node) {
            return Keys{node.name.empty() || node.name.ends_with("_quant") ? node.name
                                                                           : node.name + "_quant"};
        });
        // The loss has its name in any model.
        is_export_ = std::ranges::none_of(twins_, [&](const Twin& twin) {
            return twin.node >= 0 && !nodes_[0][twin.node].name.starts_with("loss");
        });
        pair_by(
            MatchRule::Module,
            [&](const storage::SourceNode& node) {
                return is_export_ && !node.module.empty()
                           ? Keys{node.module + " " + common_type(node.type)}
                           : Keys{};
            },
            /*only_if_as_many=*/true);
        pair_by(MatchRule::Tensor, [&](const storage::SourceNode& node) {
            return is_export_ && !node.module.empty() ? Keys{} : node.tensors;
        });
        if (traced) {
            pair_by(
                MatchRule::Position, [](const auto& node) { return traced_place(node, 1); },
                /*only_if_as_many=*/true);
            pair_by(
                MatchRule::Position, [](const auto& node) { return traced_place(node, 16); },
                /*only_if_as_many=*/true);
        }
        pair_by(MatchRule::Position, [&](const storage::SourceNode& node) {
            return traced ? traced_place(node, 1)
                          : Keys{node.module + " " + node.type + " " + shape_text(node.shape)};
        });
        return twins_;
    }

    // After `find`.
    [[nodiscard]] std::vector<std::pair<SideNode, SideNode>> joined() const {
        return joined_in_modules(nodes_, paired_, is_export_);
    }

private:
    void pair(int before, int after, MatchRule rule) {
        paired_[0][before] = paired_[1][after] = true;
        twins_[after] = {before, rule};
    }

    // A name counts only if it is unique on both sides. By position, the nodes of one type and
    // shape pair off in their order.
    void pair_by(MatchRule rule, const std::function<Keys(const storage::SourceNode&)>& keys_of,
                 bool only_if_as_many = false) {
        std::map<std::string, std::array<std::vector<int>, 2>> holders;
        for (int side = 0; side < 2; ++side) {
            for (int i = 0; i < std::ssize(nodes_[side]); ++i) {
                for (const std::string& key :
                     paired_[side][i] ? Keys{} : keys_of(nodes_[side][i])) {
                    holders[key][side].push_back(i);
                }
            }
        }
        holders.erase("");
        for (const auto& [key, sides] : holders) {
            const auto& [before, after] = sides;
            if ((rule < MatchRule::Position && (before.size() > 1 || after.size() > 1)) ||
                (only_if_as_many && before.size() != after.size())) {
                continue;
            }
            for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
                if (!paired_[0][before[i]] && !paired_[1][after[i]]) {
                    pair(before[i], after[i], rule);
                }
            }
        }
    }

    BothSides<storage::SourceNode> nodes_;  // with their modules as `shared_modules` gives them
    std::vector<Twin> twins_;
    BothSides<bool> paired_;
    bool is_export_ = false;  // whether the two share no name, as a module and its export
};

// Moves the conversions of a type that both sides have out of `match`, into matches of their own.
void split_conversions(Match match, const storage::Build& baseline, const storage::Build& candidate,
                       std::vector<Match>& matches) {
    std::map<std::string, Match> by_type;
    for (const int id : match.baseline) {
        if (baseline.operators[id].conversion) {
            by_type[baseline.operators[id].type].baseline.push_back(id);
        }
    }
    for (const int id : match.candidate) {
        if (candidate.operators[id].conversion) {
            by_type[candidate.operators[id].type].candidate.push_back(id);
        }
    }
    for (auto& entry : by_type) {
        Match& own = entry.second;
        if (!own.baseline.empty() && !own.candidate.empty()) {
            std::erase_if(match.baseline,
                          [&](int id) { return std::ranges::count(own.baseline, id) > 0; });
            std::erase_if(match.candidate,
                          [&](int id) { return std::ranges::count(own.candidate, id) > 0; });
            own.rule = match.rule;
            matches.push_back(std::move(own));
        }
    }
    if (match.baseline.empty() || match.candidate.empty()) {
        match.rule = MatchRule::None;
    }
    if (!match.baseline.empty() || !match.candidate.empty()) {
        matches.push_back(std::move(match));
    }
}

}  // namespace

std::string_view name_of(MatchRule rule) {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"none", "source", "name", "tensor", "position", "module", "type"});
    return kNames[static_cast<size_t>(rule)];
}

std::vector<Match> match_operators(const storage::Build& baseline,
                                   const storage::Build& candidate) {
    // One Python file makes many models.
    const bool same_model =
        baseline.model_hash == candidate.model_hash &&
        std::ranges::equal(baseline.nodes, candidate.nodes, {}, &storage::SourceNode::name,
                           &storage::SourceNode::name);
    const bool traced = is_imported(baseline) || is_imported(candidate);
    TwinFinder finder(baseline, candidate);
    std::vector<Twin> twins = finder.find(same_model, traced);

    // The elements are the operators of both builds, and then the nodes of both.
    const size_t candidate_ops = baseline.operators.size();
    const size_t baseline_nodes = candidate_ops + candidate.operators.size();
    const size_t candidate_nodes = baseline_nodes + baseline.nodes.size();
    boost::disjoint_sets_with_storage<> sets(candidate_nodes + candidate.nodes.size());
    for (size_t id = 0; id < baseline.operators.size(); ++id) {
        for (const int node : baseline.operators[id].nodes) {
            sets.union_set(id, baseline_nodes + node);
        }
    }
    const auto element_of = [&](SideNode place) {
        const auto [side, node] = place;
        const int twin = side == 0 ? node : twins[node].node;
        return twin < 0 ? candidate_nodes + node : baseline_nodes + twin;
    };
    for (size_t id = 0; id < candidate.operators.size(); ++id) {
        for (const int node : candidate.operators[id].nodes) {
            sets.union_set(candidate_ops + id, element_of({1, node}));
        }
    }
    for (const auto& [own, other] : finder.joined()) {
        sets.union_set(element_of(own), element_of(other));
        if (own.first == 1) {
            twins[own.second].rule = MatchRule::Module;
        }
    }

    // Operators that a runtime made up, and that stand for no node, go by their own names.
    std::map<std::pair<std::string, std::string>, size_t> made_up;
    for (size_t id = 0; id < baseline_nodes; ++id) {
        const storage::Operator& op =
            id < candidate_ops ? baseline.operators[id] : candidate.operators[id - candidate_ops];
        if (op.nodes.empty()) {
            sets.union_set(id, made_up.emplace(std::pair(op.name, op.type), id).first->second);
        }
    }

    std::vector<Match> groups;
    std::map<size_t, size_t> positions;
    const auto group_of = [&](size_t element) -> Match& {
        const size_t position =
            positions.emplace(sets.find_set(element), groups.size()).first->second;
        groups.resize(positions.size());
        return groups[position];
    };
    for (int id = 0; id < std::ssize(baseline.operators); ++id) {
        group_of(id).baseline.push_back(id);
    }
    for (int id = 0; id < std::ssize(candidate.operators); ++id) {
        Match& group = group_of(candidate_ops + id);
        group.candidate.push_back(id);
        if (candidate.operators[id].nodes.empty()) {
            group.rule = MatchRule::Name;
        }
        for (const int node : candidate.operators[id].nodes) {
            group.rule = std::max(group.rule, twins[node].rule);
        }
    }
    std::vector<Match> matches;
    for (Match& group : groups) {
        split_conversions(std::move(group), baseline, candidate, matches);
    }
    return traced ? join_by_type(std::move(matches), baseline, candidate) : matches;
}

}  // namespace opscope::profiler

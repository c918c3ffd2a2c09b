#include "profiler/analysis/control_flow.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <map>
#include <numeric>

namespace opscope::profiler {
namespace {

// By name, what each node of one kind did.
using Decisions = std::map<std::string, std::vector<double>>;

bool is_sized_by_data(const storage::SourceNode& node) {
    return !node.shape.empty() && (node.type == "NonMaxSuppression" || node.type == "NonZero" ||
                                   node.type == "Unique" || node.type == "Compress");
}

Decisions decisions_of(const storage::Build& build, Divergence::Kind kind) {
    Decisions decisions;
    for (size_t id = 0; id < build.nodes.size(); ++id) {
        const storage::SourceNode& node = build.nodes[id];
        const auto found = build.figures.find(fmt::format("{}:{}", name_of(kind), id));
        if (found != build.figures.end()) {
            decisions[node.name].emplace_back(found->second);
        } else if (kind == Divergence::Kind::Size && is_sized_by_data(node)) {
            decisions[node.name].push_back(
                std::accumulate(node.shape.begin(), node.shape.end(), 1.0, std::multiplies{}));
        }
    }
    return decisions;
}

}  // namespace

std::string_view name_of(Divergence::Kind kind) {
    return std::array{"branch", "turns", "size"}[static_cast<size_t>(kind)];
}

std::vector<Divergence> divergences(const storage::Build& baseline,
                                    const storage::Build& candidate) {
    std::vector<Divergence> found;
    using enum Divergence::Kind;
    for (const Divergence::Kind kind : {Branch, Turns, Size}) {
        Decisions others = decisions_of(candidate, kind);
        for (const auto& [name, before] : decisions_of(baseline, kind)) {
            const auto& after = others[name];
            for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
                if (before[i] != after[i]) {
                    found.push_back({name, kind, before[i], after[i]});
                }
            }
        }
    }
    return found;
}

}  // namespace opscope::profiler

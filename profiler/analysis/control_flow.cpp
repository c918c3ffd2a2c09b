#include "profiler/analysis/control_flow.h"

#include <fmt/format.h>

#include <map>

namespace opscope::profiler {
namespace {

// By name, what each node of one kind did.
using Decisions = std::map<std::string, std::vector<double>>;

Decisions decisions_of(const storage::Build& build, bool of_loops) {
    Decisions decisions;
    for (size_t id = 0; id < build.nodes.size(); ++id) {
        const storage::SourceNode& node = build.nodes[id];
        const auto found =
            build.figures.find(fmt::format("{}:{}", of_loops ? "turns" : "branch", id));
        if (found != build.figures.end()) {
            decisions[node.name].emplace_back(found->second);
        }
    }
    return decisions;
}

}  // namespace

std::vector<Divergence> divergences(const storage::Build& baseline,
                                    const storage::Build& candidate) {
    std::vector<Divergence> found;
    for (const bool of_loops : {false, true}) {
        Decisions others = decisions_of(candidate, of_loops);
        for (const auto& [name, before] : decisions_of(baseline, of_loops)) {
            const auto& after = others[name];
            for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
                if (before[i] != after[i]) {
                    found.push_back({name, of_loops, before[i], after[i]});
                }
            }
        }
    }
    return found;
}

}  // namespace opscope::profiler

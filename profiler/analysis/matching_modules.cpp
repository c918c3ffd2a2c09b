#include "profiler/analysis/matching_modules.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"
#include "profiler/analysis/modules.h"

namespace opscope::profiler {
namespace {

using ModuleNames = std::vector<std::string>;

ModuleNames module_names(const storage::Build& build) {
    ModuleNames modules(build.nodes.size());
    std::ranges::transform(build.nodes, modules.begin(), &storage::SourceNode::module);
    return modules;
}

size_t modules_in_common(const ModuleNames& own, const ModuleNames& other) {
    std::set<std::string> known(other.begin(), other.end());
    known.erase("");
    known.erase(kRootModule);
    return std::ranges::count_if(own,
                                 [&](const std::string& name) { return known.erase(name) > 0; });
}

// A model is often exported inside a wrapper, which comes first in every path.
ModuleNames unwrapped(ModuleNames modules) {
    for (std::string& module : modules) {
        if (!module.empty() && module != kRootModule) {
            const size_t dot = module.find('.');
            module = dot == std::string::npos ? kRootModule : module.substr(dot + 1);
        }
    }
    return modules;
}

// The TorchScript exporter calls a module's second call "relu_1".
void drop_call_numbers(ModuleNames& own, const ModuleNames& other) {
    const std::set<std::string> known(other.begin(), other.end());
    for (std::string& module : own) {
        const size_t mark = module.rfind('_');
        if (mark != std::string::npos && parse_integer(module.substr(mark + 1)) &&
            !known.contains(module) && known.contains(module.substr(0, mark))) {
            module.resize(mark);
        }
    }
}

void put_phases_first(ModuleNames& modules, const storage::Build& build) {
    std::vector<std::string> phases(modules.size());
    for (const storage::Operator& op : build.operators) {
        for (const int node : op.nodes) {
            phases[node] = op.phase;
        }
    }
    for (size_t node = 0; node < modules.size(); ++node) {
        if (phases[node] == "loss" || phases[node] == "update") {
            modules[node] = phases[node] + ":";
        } else if (phases[node] == "backward" && !modules[node].empty()) {
            modules[node].insert(0, "backward:");
        }
    }
}

struct Members {
    std::array<std::vector<int>, 2> paired;
    std::array<std::vector<int>, 2> left;
};

}  // namespace

BothSides<std::string> shared_modules(const storage::Build& baseline,
                                      const storage::Build& candidate) {
    BothSides<std::string> modules{module_names(baseline), module_names(candidate)};
    if (std::ranges::count(modules[0], "") > 0 && std::ranges::count(modules[1], "") > 0) {
        return {};
    }
    for (int side = 0; side < 2; ++side) {
        const ModuleNames& other = modules[1 - side];
        if (ModuleNames inner = unwrapped(modules[side]);
            modules_in_common(inner, other) > modules_in_common(modules[side], other)) {
            modules[side] = std::move(inner);
        }
    }
    const bool are_flat = std::ranges::all_of(modules, [](const ModuleNames& names) {
        return std::ranges::count(names, kRootModule) == std::ssize(names);
    });
    if (!are_flat && modules_in_common(modules[0], modules[1]) == 0) {
        return {};
    }
    drop_call_numbers(modules[0], modules[1]);
    drop_call_numbers(modules[1], modules[0]);
    put_phases_first(modules[0], baseline);
    put_phases_first(modules[1], candidate);
    return modules;
}

std::string common_type(const std::string& type) {
    std::string word = to_lower(type);
    std::erase(word, '_');
    for (const std::string_view ending : {"grad", "backward", "1d", "2d", "3d", "alization"}) {
        word.resize(word.size() - (word.ends_with(ending) ? ending.size() : 0));
    }
    return word == "gemm" ? "linear" : word;
}

std::vector<std::pair<SideNode, SideNode>> joined_in_modules(
    const BothSides<storage::SourceNode>& nodes, const BothSides<bool>& has_twin, bool is_export) {
    std::map<std::string, Members> modules;
    for (int side = 0; side < 2; ++side) {
        for (int node = 0; node < std::ssize(nodes[side]); ++node) {
            Members& members = modules[nodes[side][node].module];
            (has_twin[side][node] ? members.paired : members.left)[side].push_back(node);
        }
    }
    modules.erase("");
    std::vector<std::pair<SideNode, SideNode>> links;
    for (const auto& [name, members] : modules) {
        for (int side = 0; side < 2; ++side) {
            const std::vector<int>& paired = members.paired[side];
            for (const int node : members.left[side]) {
                const auto link = [&](int to_side, int to) {
                    links.emplace_back(SideNode{side, node}, SideNode{to_side, to});
                };
                if (!members.left[1 - side].empty()) {
                    link(1 - side, members.left[1 - side].front());
                } else if (is_export && !paired.empty()) {
                    const auto after = std::ranges::upper_bound(paired, node);
                    link(side, after == paired.begin() ? *after : *(after - 1));
                } else if (is_export && node > 0 && !name.starts_with("backward:") &&
                           common_type(nodes[side][node].type) == "batchnorm") {
                    link(side, node - 1);  // into which the exporter has folded it
                }
            }
        }
    }
    return links;
}

}  // namespace opscope::profiler

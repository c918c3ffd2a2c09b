#include "profiler/analysis/modules.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "common/text.h"

namespace opscope::profiler {
namespace {

constexpr size_t kDeepest = 12;

// All pieces but the last. A number stays with the piece before it, as in "layer.3".
ModulePath path_of(const std::string& name, const char* separator) {
    std::vector<std::string> pieces = split(name, separator);
    pieces.pop_back();
    ModulePath path;
    for (std::string& piece : pieces) {
        if (!path.empty() && *separator != '/' && parse_integer(piece)) {
            path.back() += separator + piece;
        } else if (!piece.empty() && path.size() < kDeepest) {
            path.push_back(std::move(piece));
        }
    }
    return path;
}

ModulePath path_of_weights(const storage::Build& build, const storage::Operator& op) {
    for (const int node : op.nodes) {
        for (const std::string& tensor : build.nodes[node].tensors) {
            if (tensor.ends_with(".weight") || tensor.ends_with(".bias")) {
                return path_of(tensor, ".");
            }
        }
    }
    return {};
}

// "Conv_12" and "node_conv2d_3" only count nodes, where "stage1_unit2_conv1" says where it lies.
bool is_serial_name(const std::string& name) {
    return name.starts_with("node_") || parse_integer(name.substr(name.rfind('_') + 1));
}

// That of the node which it is named after, or else of its first.
const std::string& own_module(const storage::Build& build, const storage::Operator& op) {
    static const std::string none;
    const auto named =
        std::ranges::find_if(op.nodes, [&](int node) { return build.nodes[node].name == op.name; });
    return op.nodes.empty() ? none
                            : build.nodes[named == op.nodes.end() ? op.nodes[0] : *named].module;
}

ModulePath own_path(const storage::Build& build, const storage::Operator& op) {
    if (op.phase == "update") {  // which is named after its weights
        return path_of(op.name, op.name.find('.') == std::string::npos ? "_" : ".");
    }
    if (const std::string& module = own_module(build, op);
        !module.empty() && !op.name.starts_with('/')) {
        return path_of(module + ".", ".");
    }
    if (op.name.find('/') != std::string::npos) {
        return path_of(op.name, "/");
    }
    if (ModulePath path = path_of_weights(build, op); !path.empty()) {
        return path;
    }
    // The name of a GPU kernel is a signature, and no path.
    if (is_serial_name(op.name) || op.name.find_first_of(":<( ") != std::string::npos) {
        return {};
    }
    return path_of(op.name, op.name.find('.') == std::string::npos ? "_" : ".");
}

class TreeMaker {
public:
    TreeMaker(const std::vector<ModulePath>& paths, size_t widest)
        : paths_(paths), widest_(std::max<size_t>(widest, 2)) {}

    std::vector<Module> make() && {
        tree_.push_back({.items = std::vector<int>(paths_.size())});
        std::iota(tree_[0].items.begin(), tree_[0].items.end(), 0);
        divide(0, 0);
        return std::move(tree_);
    }

private:
    using Part = std::vector<int>;

    [[nodiscard]] bool all_share(const Part& items, size_t depth) const {
        return !items.empty() && std::ranges::all_of(items, [&](int item) {
            return paths_[item].size() > depth && paths_[item][depth] == paths_[items[0]][depth];
        });
    }

    int add_child(int parent, Part items) {
        std::ranges::sort(items);
        tree_.push_back({.parent = parent, .items = std::move(items)});
        tree_[parent].children.push_back(static_cast<int>(tree_.size()) - 1);
        return tree_[parent].children.back();
    }

    // NOLINTNEXTLINE(misc-no-recursion): as deep as a path, times the logarithm of the count
    void divide(int id, size_t depth) {
        for (; all_share(tree_[id].items, depth); ++depth) {
            Module& module = tree_[id];
            module.name += (module.name.empty() ? "" : "/") + paths_[module.items[0]][depth];
        }
        std::vector<Part> parts;
        std::map<std::string_view, size_t> places;
        for (const int item : tree_[id].items) {
            const size_t place =
                paths_[item].size() > depth
                    ? places.try_emplace(paths_[item][depth], parts.size()).first->second
                    : parts.size();
            parts.resize(std::max(parts.size(), place + 1));
            parts[place].push_back(item);
        }
        place_parts(id, parts, depth);
    }

    // NOLINTNEXTLINE(misc-no-recursion): see `divide`
    void place_parts(int id, std::span<const Part> parts, size_t depth) {
        if (parts.size() <= widest_) {
            for (const Part& part : parts) {
                if (part.size() == 1) {
                    tree_[id].own.push_back(part[0]);
                } else {
                    divide(add_child(id, part), depth);
                }
            }
            return;
        }
        const size_t count = std::min(widest_, (parts.size() + widest_ - 1) / widest_);
        for (size_t i = 0; i < count; ++i) {
            const size_t first = i * parts.size() / count;
            const auto stretch = parts.subspan(first, (i + 1) * parts.size() / count - first);
            Part items;
            for (const Part& part : stretch) {
                items.insert(items.end(), part.begin(), part.end());
            }
            const int child = add_child(id, std::move(items));
            tree_[child].name = fmt::format("steps {}–{}", tree_[child].items.front() + 1,
                                            tree_[child].items.back() + 1);
            place_parts(child, stretch, depth);
        }
    }

    const std::vector<ModulePath>& paths_;
    size_t widest_;
    std::vector<Module> tree_;
};

}  // namespace

std::string module_of(const storage::Build& build, const std::vector<int>& operators) {
    const auto costliest = std::ranges::max_element(operators, {}, [&](int id) {
        const storage::Operator& op = build.operators[id];
        return std::pair(!op.conversion, op.flops);
    });
    const std::string module =
        costliest == operators.end() ? "" : own_module(build, build.operators[*costliest]);
    return module == kRootModule ? "" : module;
}

std::vector<ModulePath> module_paths(const storage::Build& build) {
    std::vector<ModulePath> paths;
    paths.reserve(build.operators.size());
    size_t known = 0;
    for (const storage::Operator& op : build.operators) {
        paths.push_back(op.forward < 0 ? own_path(build, op) : ModulePath());
        const ModulePath& path = paths.back();
        if (path.empty()) {
            continue;
        }
        const ModulePath shared(path.begin(), std::ranges::mismatch(path, paths[known]).in1);
        for (size_t between = known + 1; between + 1 < paths.size(); ++between) {
            paths[between] = shared;
        }
        known = paths.size() - 1;
    }
    for (size_t id = 0; id < paths.size(); ++id) {
        if (const int forward = build.operators[id].forward; forward >= 0) {
            paths[id] = paths[forward];
        }
    }
    for (size_t id = 0; id < paths.size(); ++id) {
        if (const std::string& phase = build.operators[id].phase; !phase.empty()) {
            paths[id].resize(phase == "loss" ? 0 : paths[id].size());
            paths[id].insert(paths[id].begin(), phase);
        }
    }
    return paths;
}

std::vector<Module> module_tree(const std::vector<ModulePath>& paths, size_t widest) {
    return TreeMaker(paths, widest).make();
}

std::set<int> modules_to_open(const std::vector<Module>& tree, size_t budget) {
    const auto entries = [&](int id) { return tree[id].children.size() + tree[id].own.size(); };
    std::set<int> open;
    size_t shown = entries(0);
    // Modules of one size are mostly copies of one block, which open together or not at all.
    for (std::vector<int> level = tree[0].children; !level.empty();) {
        std::map<size_t, std::vector<int>, std::greater<>> by_size;
        for (const int id : std::exchange(level, {})) {
            by_size[tree[id].items.size()].push_back(id);
        }
        for (const auto& [size, ids] : by_size) {
            size_t more = 0;
            for (const int id : ids) {
                more += entries(id) - 1;
            }
            // Where not everything fits, the small modules are the ones to leave closed.
            const size_t all = tree[0].items.size();
            if (shown + more > budget || (all > budget && size * ids.size() * 5 < all)) {
                continue;
            }
            shown += more;
            for (const int id : ids) {
                open.insert(id);
                level.insert(level.end(), tree[id].children.begin(), tree[id].children.end());
            }
        }
    }
    return open;
}

FoldedGraph fold_graph(const std::vector<Module>& tree, const std::set<int>& open,
                       const std::vector<std::pair<int, int>>& edges) {
    FoldedGraph graph;
    std::vector<int> box_of(tree[0].items.size());
    std::vector<int> pending{0};
    while (!pending.empty()) {
        const int id = pending.back();
        pending.pop_back();
        for (const int item : tree[id].own) {
            box_of[item] = static_cast<int>(graph.boxes.size());
            graph.boxes.push_back({.item = item, .parent = id});
        }
        for (const int child : tree[id].children) {
            if (open.contains(child)) {
                graph.frames.push_back(child);
                pending.push_back(child);
                continue;
            }
            for (const int item : tree[child].items) {
                box_of[item] = static_cast<int>(graph.boxes.size());
            }
            graph.boxes.push_back({.module = child, .parent = id});
        }
    }
    std::set<std::pair<int, int>> distinct;
    for (const auto& [from, to] : edges) {
        if (box_of[from] != box_of[to]) {
            distinct.emplace(box_of[from], box_of[to]);
        }
    }
    graph.edges.assign(distinct.begin(), distinct.end());
    return graph;
}

}  // namespace opscope::profiler

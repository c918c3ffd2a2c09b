// The modules that a model's operators belong to, as a tree that can be folded.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "storage/profile.h"

namespace opscope::profiler {

/// The `module` of a node that the model's own forward calls.
inline constexpr const char* kRootModule = ".";

/// The PyTorch module in which the costliest of these operators lies, or empty.
std::string module_of(const storage::Build& build, const std::vector<int>& operators);

/// From the outermost module inwards, as {"encoder", "layer.3", "attention"}.
using ModulePath = std::vector<std::string>;

/// One for each operator: from its name if that is a path, and otherwise from its nodes' module or
/// the names of its weights. An operator with none of those lies in the innermost module around
/// both its neighbours. In a training step the phase comes first, and a backward operator lies
/// where its forward one does.
std::vector<ModulePath> module_paths(const storage::Build& build);

struct Module {
    std::string name;
    int parent = -1;
    std::vector<int> children;  ///< modules
    std::vector<int> own;       ///< the items that lie in none of the children
    std::vector<int> items;     ///< all that lie within, in rising order
};

/// An item is a position in `paths`. The root comes first, and a parent before its children. A
/// module that would hold more than `widest` entries is cut into consecutive stretches.
std::vector<Module> module_tree(const std::vector<ModulePath>& paths, size_t widest);

/// Opens modules level by level, for as long as at most `budget` boxes show.
std::set<int> modules_to_open(const std::vector<Module>& tree, size_t budget);

/// An item, or a closed module.
struct Box {
    int item = -1;
    int module = -1;
    int parent = 0;  ///< the open module that holds it
};

struct FoldedGraph {
    std::vector<Box> boxes;
    std::vector<int> frames;                 ///< the open modules that show, without the root
    std::vector<std::pair<int, int>> edges;  ///< between boxes
};

/// `edges` are between items. The root is always open.
FoldedGraph fold_graph(const std::vector<Module>& tree, const std::set<int>& open,
                       const std::vector<std::pair<int, int>>& edges);

}  // namespace opscope::profiler

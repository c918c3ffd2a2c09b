// An MXNet -symbol.json file, in the one form that every version from 0.8 to 2.0 is brought to.
#pragma once

#include <string>
#include <vector>

#include "common/files.h"
#include "engine/ops/mxnet/settings.h"

namespace opscope::engine::mxnet {

/// One output of a node.
struct Entry {
    size_t node = 0;
    size_t output = 0;
};

struct FileNode {
    std::string op;    ///< the row's name, without "mxnet."; empty for a variable
    std::string type;  ///< as the file spells it
    std::string name;
    /// Only variables keep their annotations. A fused oneDNN node has those of its subgraph too.
    Attributes attributes;
    std::vector<Entry> inputs;  ///< without the labels that only training reads

    [[nodiscard]] bool is_variable() const { return op.empty(); }
    [[nodiscard]] Settings settings() const { return Settings(attributes); }
    [[nodiscard]] std::string label() const;
};

struct SymbolFile {
    std::vector<FileNode> nodes;  ///< each after its inputs
    std::vector<Entry> heads;

    /// Drops the nodes that no head depends on.
    void prune();
};

/// Refuses a model with operators that have no row, and names them all. Errors name the file.
SymbolFile read_symbol_file(const fs::path& path);

}  // namespace opscope::engine::mxnet

// Names that must fit a column, shortened where they are alike and not where they differ.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace opscope::profiler {

/// Names as a tree of their parts. Two names first differ where it forks.
class NameTree {
public:
    explicit NameTree(const std::vector<std::string>& names);

    /// One of the names in at most `width` characters, which must be 2 or more, with "…" for what
    /// it leaves out. The parts that most names share go first, and those at a fork go last.
    [[nodiscard]] std::string shortened(const std::string& name, size_t width) const;

private:
    std::vector<std::map<std::u32string, size_t>> children_{1};
    std::map<std::u32string, int> names_with_;
};

/// Each as the tree of them all shortens it.
std::vector<std::string> short_names(const std::vector<std::string>& names, size_t width);

}  // namespace opscope::profiler

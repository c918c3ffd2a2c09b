#include "engine/passes/derived.h"

#include <algorithm>

namespace opscope::engine {
namespace {

// Small tensors, such as a slice's bounds, are made anew in each turn, and so count by content.
bool is_small(const Tensor& tensor) {
    return !tensor.exists() || tensor.type().bytes() <= 256;
}

}  // namespace

std::vector<Tensor> DerivedConstants::get(const Node& node, std::string recipe,
                                          const std::vector<Tensor>& sources,
                                          const Compute& compute) {
    if (node.sources.empty() || !repeated_.contains(node.sources.front())) {
        return compute();
    }
    recipe += node.op;
    for (const Tensor& source : sources) {
        recipe += source.exists() ? fmt::format("|{} ", source.type().text()) : "|";
        if (!is_small(source)) {
            recipe += fmt::format("{}", fmt::ptr(source.data()));
        } else if (source.exists()) {
            recipe.append(source.data<char>(), source.type().bytes());
        }
    }
    for (auto [entry, end] = entries_.equal_range(recipe); entry != end; ++entry) {
        if (entry->second.attributes == node.attributes.values) {
            return entry->second.results;
        }
    }
    std::vector<Tensor> results = compute();
    if (!std::ranges::all_of(results, is_small)) {
        entries_.emplace(std::move(recipe), Entry{node.attributes.values, sources, results});
    }
    return results;
}

}  // namespace opscope::engine

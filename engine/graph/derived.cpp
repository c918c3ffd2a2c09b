#include "engine/graph/derived.h"

#include <algorithm>

namespace opscope::engine {
namespace {

bool is_small(const Tensor& tensor) {
    return !tensor.exists() || tensor.type().bytes() <= 256;
}

// A slice's bounds or a layer's bias may be made anew each time.
bool counts_by_content(const Tensor& tensor) {
    return is_small(tensor) || (tensor.type().rank() == 1 && tensor.type().bytes() <= 1U << 18U);
}

// Drops each entry with a source that only such entries still hold: nobody can ask for it again.
// So a model's own weights go as soon as their last reader has packed them.
template <typename Entries>
void forget_unreachable(Entries& entries) {
    std::map<Memory, int64_t, std::owner_less<>> holds;
    for (const auto& [key, entry] : entries) {
        for (const Tensor& source : entry.sources) {
            if (!counts_by_content(source)) {
                ++holds[source.memory()];
            }
        }
    }
    std::erase_if(holds, [](const auto& held) { return held.first.use_count() > held.second + 1; });
    std::erase_if(entries, [&](const auto& pair) {
        return std::ranges::any_of(pair.second.sources, [&](const Tensor& source) {
            return holds.contains(source.memory());
        });
    });
}

}  // namespace

const DerivedConstants::Entry* DerivedConstants::find(const std::string& key,
                                                      const Node& node) const {
    for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry) {
        if (entry->second.attributes == node.attributes.values) {
            return &entry->second;
        }
    }
    return nullptr;
}

std::vector<Tensor> DerivedConstants::get(const Node& node, std::string recipe,
                                          const std::vector<Tensor>& sources,
                                          const Compute& compute) {
    if (!keeps_all_ &&
        (node.sources.empty() ? repeated_.empty() : !repeated_.contains(node.sources.front()))) {
        return compute();
    }
    recipe += node.op;
    for (const Tensor& source : sources) {
        recipe += source.exists() ? fmt::format("|{} ", source.type().text()) : "|";
        if (!counts_by_content(source)) {
            recipe += fmt::format("{}", fmt::ptr(source.data()));
        } else if (source.exists()) {
            recipe.append(source.data<char>(), source.type().bytes());
        }
    }
    if (const Entry* own = find(recipe, node)) {
        return own->results;
    }
    for (const DerivedConstants* other : others_) {
        if (const Entry* earlier = other->find(recipe, node)) {
            return entries_.emplace(std::move(recipe), *earlier)->second.results;
        }
    }
    constexpr size_t kWeighty = size_t{256} << 10;
    if (!keeps_all_ && std::ranges::any_of(sources, [](const Tensor& source) {
            return source.exists() && source.type().bytes() >= kWeighty;
        })) {
        forget_unreachable(entries_);
    }
    std::vector<Tensor> results = compute();
    if (!std::ranges::all_of(results, is_small)) {
        entries_.emplace(std::move(recipe), Entry{node.attributes.values, sources, results});
        for (const Tensor& result : results) {
            computed_bytes_ += result.exists() ? result.type().bytes() : 0;
        }
    }
    return results;
}

Tensor shared_form(DerivedConstants* derived, std::string recipe, const Tensor& source,
                   const std::function<Tensor()>& make) {
    if (derived == nullptr) {
        return make();
    }
    return derived->get({}, std::move(recipe), {source}, [&] { return std::vector{make()}; })[0];
}

}  // namespace opscope::engine

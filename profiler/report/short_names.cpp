#include "profiler/report/short_names.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/text.h"

namespace opscope::profiler {
namespace {

using NameParts = std::vector<std::u32string>;

// A part ends after a separator. A layer's number stays with its name, as in "layer.3/".
NameParts parts_of(const std::string& name) {
    constexpr size_t kLongestPart = 14;
    const std::u32string letters = from_utf8(name);
    const auto is_among = [&](size_t i, std::u32string_view kinds) {
        return i < letters.size() && kinds.find(letters[i]) != std::u32string_view::npos;
    };
    NameParts parts{U""};
    for (size_t i = 0; i < letters.size(); ++i) {
        parts.back() += letters[i];
        const bool ends = (is_among(i, U"/ <(,:=") && !is_among(i + 1, U" :")) ||
                          (is_among(i, U"._-") && !is_among(i + 1, U"0123456789*"));
        if ((ends || parts.back().size() == kLongestPart) && i + 1 < letters.size()) {
            parts.emplace_back();
        }
    }
    return parts;
}

std::u32string within_width(NameParts parts, const std::vector<size_t>& order, size_t width) {
    size_t length = 0;
    for (const std::u32string& part : parts) {
        length += part.size();
    }
    // One mark stands for a whole run of parts that are gone.
    const auto is_gone = [&](size_t at) { return at < parts.size() && parts[at].empty(); };
    for (size_t i = 0; i + 1 < order.size() && length > width; ++i) {
        const size_t at = order[i];
        length =
            length + 1 - parts[at].size() - (is_gone(at - 1) ? 1 : 0) - (is_gone(at + 1) ? 1 : 0);
        parts[at].clear();
    }
    std::u32string text;
    for (size_t at = 0; at < parts.size(); ++at) {
        text += is_gone(at) && !is_gone(at - 1) ? U"…" : parts[at];
    }
    return text.size() > width ? U"…" + text.substr(text.size() - width + 1) : text;
}

}  // namespace

NameTree::NameTree(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        const NameParts parts = parts_of(name);
        size_t node = 0;
        for (const std::u32string& part : parts) {
            node = children_[node].try_emplace(part, children_.size()).first->second;
            children_.resize(std::max(children_.size(), node + 1));
        }
        children_[node].try_emplace(U"", 0);
        for (const std::u32string& part : std::set(parts.begin(), parts.end())) {
            ++names_with_[part];
        }
    }
}

std::string NameTree::shortened(const std::string& name, size_t width) const {
    if (from_utf8(name).size() <= width) {
        return name;
    }
    const NameParts parts = parts_of(name);
    std::vector<std::pair<bool, int>> worth;
    size_t node = 0;
    for (const std::u32string& part : parts) {
        const bool is_last = &part == &parts.back();
        worth.emplace_back(children_[node].size() > 1, is_last ? 0 : -names_with_.at(part));
        node = children_[node].at(part);
    }
    std::vector<size_t> order(parts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t position) { return worth[position]; });
    return to_utf8(within_width(parts, order, width));
}

std::vector<std::string> short_names(const std::vector<std::string>& names, size_t width) {
    const NameTree tree(names);
    std::vector<std::string> result(names.size());
    std::ranges::transform(names, result.begin(),
                           [&](const std::string& name) { return tree.shortened(name, width); });
    return result;
}

}  // namespace opscope::profiler

#include "engine/core/strings.h"

#include <deque>
#include <mutex>
#include <unordered_map>

namespace opscope::engine {
namespace {

struct Table {
    std::mutex mutex;
    std::deque<std::string> texts{""};  // never moves its elements
    std::unordered_map<std::string_view, StringId> ids{{"", 0}};
};

Table& table() {
    static Table strings;
    return strings;
}

}  // namespace

StringId intern(std::string_view text) {
    Table& strings = table();
    const std::scoped_lock lock(strings.mutex);
    if (const auto found = strings.ids.find(text); found != strings.ids.end()) {
        return found->second;
    }
    const StringId id = strings.texts.size();
    strings.ids.emplace(strings.texts.emplace_back(text), id);
    return id;
}

const std::string& text_of(StringId id) {
    const std::scoped_lock lock(table().mutex);
    return table().texts.at(id);
}

}  // namespace opscope::engine

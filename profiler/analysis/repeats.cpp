#include "profiler/analysis/repeats.h"

#include <re2/re2.h>

#include <map>

#include "common/text.h"

namespace opscope::profiler {
namespace {

// The outermost index of a list, as in "layer.3". Failing that, the outermost number that ends a
// name, as in "block3". Those further in tell a layer's parts apart, as in "conv2".
std::string without_layer_number(std::string path) {
    static const RE2 index(R"((^|[./])\d+([./]|$))");
    static const RE2 ending(R"((\D)\d+([./_]|$))");
    const bool numbered =
        RE2::Replace(&path, index, R"(\1*\2)") || RE2::Replace(&path, ending, R"(\1*\2)");
    return numbered ? path : "";
}

}  // namespace

std::vector<std::string> repeat_names(const std::vector<ModulePath>& paths,
                                      const std::vector<std::string>& types) {
    std::vector<std::string> names;
    // By a pattern and a type, the modules that have such an operator.
    std::map<std::string, std::map<std::string, std::set<ModulePath>>> layers;
    for (size_t i = 0; i < paths.size(); ++i) {
        names.push_back(without_layer_number(join(paths[i], "/")));
        layers[names[i]][types[i]].insert(paths[i]);
    }
    for (size_t i = 0; i < paths.size(); ++i) {
        const auto& by_type = layers[names[i]];
        if (names[i].empty() || by_type.at(types[i]).size() < 2) {
            names[i].clear();
        } else if (by_type.size() > 1) {
            names[i] += "/" + types[i];
        }
    }
    return names;
}

}  // namespace opscope::profiler

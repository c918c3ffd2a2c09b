#include "profiler/analysis/counterparts.h"

#include <algorithm>
#include <map>

#include "common/text.h"

namespace opscope::profiler {
namespace {

using storage::Case;
using CaseKey = std::vector<std::string>;

enum class Naming : uint8_t { Whole, BaseName, None };

struct PairingRule {
    Naming naming;
    bool by_content;
};

CaseKey key_of(const Case& model_case, PairingRule rule) {
    const std::string& model = model_case.model;
    const std::string& hash = model_case.builds.front().model_hash;
    const bool is_nameless = rule.naming == Naming::None && !hash.empty();
    const size_t start = rule.naming == Naming::BaseName ? model.rfind('/') + 1 : 0;
    CaseKey key{is_nameless ? "" : model.substr(start), rule.by_content ? hash : "",
                model_case.label, model_case.train ? "training" : ""};
    for (const storage::TensorInfo& input : model_case.inputs) {
        key.insert(key.end(), {input.name, input.dtype, shape_text(input.shape)});
    }
    return key;
}

}  // namespace

std::vector<const Case*> counterparts(const storage::Profile& first,
                                      const storage::Profile& second) {
    if (first.cases.size() == 1 && second.cases.size() == 1) {
        return {second.cases.data()};
    }
    std::vector<const Case*> found(first.cases.size());
    std::vector<bool> taken(second.cases.size());
    // A model has folders in its name only where its recording had another of that base name.
    // The last rule is for a file that was renamed.
    for (const PairingRule rule :
         {PairingRule{Naming::Whole, true}, PairingRule{Naming::Whole, false},
          PairingRule{Naming::BaseName, true}, PairingRule{Naming::BaseName, false},
          PairingRule{Naming::None, true}}) {
        std::map<CaseKey, std::pair<std::vector<size_t>, std::vector<size_t>>> alike;
        // A base name alone is the weakest rule, so it heeds even the namesakes that have a
        // counterpart.
        const bool is_weakest = rule.naming == Naming::BaseName && !rule.by_content;
        for (size_t i = 0; i < found.size(); ++i) {
            if (found[i] == nullptr || is_weakest) {
                alike[key_of(first.cases[i], rule)].first.push_back(i);
            }
        }
        for (size_t i = 0; i < taken.size(); ++i) {
            if (!taken[i] || is_weakest) {
                alike[key_of(second.cases[i], rule)].second.push_back(i);
            }
        }
        for (const auto& [key, sides] : alike) {
            const auto& [own, others] = sides;
            const bool is_clear = rule.by_content || (own.size() == 1 && others.size() == 1);
            for (size_t i = 0; is_clear && i < std::min(own.size(), others.size()); ++i) {
                if (found[own[i]] == nullptr && !taken[others[i]]) {
                    found[own[i]] = &second.cases[others[i]];
                    taken[others[i]] = true;
                }
            }
        }
    }
    return found;
}

}  // namespace opscope::profiler

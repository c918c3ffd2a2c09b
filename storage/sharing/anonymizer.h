// Replaces the names that tell what a model is, and keeps what its timings mean.
#pragma once

#include <map>
#include <random>
#include <set>
#include <string>

#include "storage/timeline/timeline.h"

namespace opscope::storage {

/// One name gets one alias throughout, so builds still match. Aliases are random, so that none can
/// be looked up, and two exports do not match by accident.
class Anonymizer {
public:
    /// A profile comes before the names and the tracks of its timelines.
    [[nodiscard]] Profile operator()(Profile profile);
    [[nodiscard]] EventName operator()(EventName name);
    [[nodiscard]] Track operator()(Track track);

private:
    void replace(std::string& name, const char* kind);
    void anonymize(Case& model_case);
    void anonymize(Build& build, int case_id);

    std::map<std::string, std::string> aliases_;
    std::set<std::string> taken_;
    std::set<std::string> types_;
    std::map<std::pair<int, std::string>, std::string> builds_;
    std::random_device random_;
};

}  // namespace opscope::storage

// Copies what a profile's timings mean, and none of the names that tell what its model is.
#pragma once

#include <map>
#include <random>
#include <set>
#include <string>

#include "storage/timeline/timeline.h"

namespace opscope::storage {

/// A copy is built up from the fields that are listed here, so a new field is left out until it is
/// added. Text is kept only if it is common; see vocabulary.h.
///
/// One name gets one alias throughout, so builds still match. Aliases are random, so that none can
/// be looked up, and two exports do not match by accident.
class Anonymizer {
public:
    [[nodiscard]] Profile operator()(const Profile& profile);
    [[nodiscard]] EventName operator()(const EventName& name);
    [[nodiscard]] Track operator()(const Track& track);
    /// An event's details.
    [[nodiscard]] Properties operator()(const Properties& details);

private:
    std::string alias(const std::string& name, const char* kind);
    std::string common(const std::string& text, const char* kind);
    std::string type(const std::string& text);
    std::string kernel(const std::string& name);
    std::string hash(const std::string& text);
    std::string build_name(const Build& build);
    template <typename Value>
    std::map<std::string, Value> with_common_keys(const std::map<std::string, Value>& values);
    Properties settings(const Properties& values);
    Properties descriptions(const Properties& values);

    std::vector<TensorInfo> copy(const std::vector<TensorInfo>& tensors);
    OutputError copy(const OutputError& error);
    Operator copy(const Operator& op);
    Build copy(const Build& build, const Properties& build_names);
    Case copy(const Case& model_case);

    Properties aliases_;
    std::set<std::string> taken_;
    std::random_device random_;
};

}  // namespace opscope::storage

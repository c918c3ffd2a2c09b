// A build as the user writes it: [NAME:]key=value,key=value.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "storage/profile.h"

namespace opscope::engine {
struct NodeRule;
}

namespace opscope::profiler {

struct BuildSpec {
    std::string name;
    storage::Properties options;      ///< the keys that a worker is told
    std::string model;                ///< another model than the case's, if not empty
    std::vector<std::string> worker;  ///< another command than `opscope worker`, if not empty

    std::string python;  ///< the installation of another runtime, if not empty

    /// The value of `runtime`, or empty for the built-in engine and for `worker`.
    [[nodiscard]] std::string other_runtime() const;
    /// All keys, with each path cut to its base name, as they may be saved.
    [[nodiscard]] storage::Properties public_options() const;
    [[nodiscard]] bool is_quantized() const;
    [[nodiscard]] bool needs_calibration() const;
    [[nodiscard]] bool uses_gpu() const;

    /// The keys for single nodes. Later ones win.
    [[nodiscard]] std::vector<engine::NodeRule> rules() const;
    void add_rules(const std::vector<engine::NodeRule>& more);
};

/// Checks every key and value. An unknown key's error suggests the nearest.
/// A `recipe` is looked for in `folder`.
BuildSpec parse_build(std::string_view text, const fs::path& folder = {});

/// None gives the default build. Unnamed builds that are alike get numbers, so that a build can
/// be compared with itself. `threads`, if not 0, applies to those that do not set it.
std::vector<BuildSpec> parse_builds(const std::vector<std::string>& texts, int threads,
                                    const fs::path& folder = {});

std::vector<std::string> build_keys();

/// A zoo name as it is, and a path cut to its base name.
std::string public_name(const std::string& model);

}  // namespace opscope::profiler

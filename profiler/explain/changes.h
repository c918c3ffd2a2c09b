// What differs between two builds, as changes that can be made to the baseline one by one.
#pragma once

#include <set>

#include "engine/core/options.h"
#include "profiler/analysis/comparison.h"
#include "profiler/request/build_spec.h"

namespace opscope::profiler {

inline constexpr const char* kModelKey = "model";

/// Keys that differ, and that mean something only together.
using KeyChange = std::vector<std::string>;

/// The builds have their runtimes, and name a model only if it is not the case's.
std::vector<KeyChange> key_changes(const BuildSpec& baseline, const BuildSpec& candidate);

/// The baseline with the candidate's values of those keys, for whole builds and single nodes.
/// Throws if that is no valid build.
BuildSpec with_keys(BuildSpec baseline, const BuildSpec& candidate, const KeyChange& keys);

/// The part of a change that lies in some nodes.
struct NodeChange {
    std::vector<std::string> nodes;
    std::set<int> rows;                   ///< of the comparison
    std::vector<engine::NodeRule> rules;  ///< that make it, or else
    std::vector<size_t> regions;          ///< of the other model
    std::string obstacle;                 ///< why no hybrid has it

    void add(const NodeChange& other);
};

/// Whether the keys take patterns, and both builds run one model on the built-in engine.
bool is_by_nodes(const Comparison& comparison, const BuildSpec& baseline,
                 const BuildSpec& candidate, const KeyChange& keys);

/// One for each set of nodes that run together, and run otherwise under the candidate's keys.
std::vector<NodeChange> node_changes(const Comparison& comparison, const BuildSpec& baseline,
                                     const BuildSpec& candidate, const KeyChange& keys);

/// The rows whose operators on that side stand for any of the nodes.
std::set<int> rows_with(const Comparison& comparison, bool of_candidate,
                        const std::vector<int>& nodes);

}  // namespace opscope::profiler

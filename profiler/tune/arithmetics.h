// What a group of layers can be put on, and the recipe that says so.
#pragma once

#include <span>

#include "engine/core/options.h"
#include "engine/graph/graph.h"
#include "profiler/tune/probe.h"

namespace opscope::profiler {

/// Layers that read one tensor, and so share its conversion.
struct LayerGroup {
    std::vector<std::string> nodes;
    bool convolution = false;
};

struct Arithmetic {
    std::string_view name;
    std::string_view key;
    std::string_view value;
    bool smooths = false;
    bool convolves = false;

    [[nodiscard]] bool fits(const LayerGroup& group) const {
        return convolves || !group.convolution;
    }
};

std::span<const Arithmetic> arithmetics();

/// For each group, a position among the arithmetics, or -1 for f32.
using Picks = std::vector<int8_t>;

/// Layers whose names are alike share a rule, where its pattern names no other node.
std::vector<engine::NodeRule> recipe_of(std::span<const LayerGroup> groups, const Picks& picks,
                                        std::span<const engine::SourceNode> sources);

/// How many layers have each arithmetic, f32 among them.
std::map<std::string, int> count_layers(std::span<const LayerGroup> groups, const Picks& picks);

/// What each group saves in a build whose `picks` these are, with its conversions. The change in
/// all other operators is shared among those groups, by their times in f32, and within bounds.
std::vector<double> savings(std::span<const LayerGroup> groups, const Picks& picks,
                            std::span<const OperatorTime> before,
                            std::span<const OperatorTime> after);

}  // namespace opscope::profiler

// Built-in architectures with seeded weights, which need no download.
#pragma once

#include <span>
#include <string_view>

#include "engine/graph/graph.h"

namespace opscope::engine {

inline constexpr std::string_view kZooPrefix = "zoo:";

struct ZooEntry {
    std::string_view name;
    std::string_view description;
    Graph (*build)();
};

std::span<const ZooEntry> zoo_entries();

/// Throws for an unknown name, and suggests the nearest.
Graph zoo_model(std::string_view name);

}  // namespace opscope::engine

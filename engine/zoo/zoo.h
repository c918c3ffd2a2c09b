// Built-in architectures with seeded weights, which need no download.
#pragma once

#include <span>
#include <string_view>

#include "engine/graph/graph.h"

namespace opscope::engine {

inline constexpr std::string_view kZooPrefix = "zoo:";

class Builder;

struct ZooEntry {
    std::string_view name;
    std::string_view description;
    Graph (*build)(Builder&);
};

std::span<const ZooEntry> zoo_entries();

/// Throws for an unknown name, and suggests the nearest.
Graph zoo_model(std::string_view name);

struct ZooSize {
    int64_t parameters = 0;
    /// Twice the multiplications of its convolutions and matrix products, on its usual inputs.
    double flops = 0;
};

/// Makes no weights.
ZooSize zoo_size(const ZooEntry& entry);

}  // namespace opscope::engine

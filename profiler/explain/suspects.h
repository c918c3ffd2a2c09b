// Which changes get a hybrid of their own, and which share one.
#pragma once

#include "profiler/explain/changes.h"

namespace opscope::profiler {

/// In one recording.
inline constexpr size_t kMostHybrids = 7;

/// The changes that one hybrid makes.
struct Suspect {
    std::vector<NodeChange> parts;
    bool mixed = false;  ///< whether they have nothing in common, so that a cause is looked into

    [[nodiscard]] NodeChange whole() const;
};

double rows_change_ms(const Comparison& comparison, const std::set<int>& rows);

/// The few changes whose rows moved most, or else the leading types of operator, and then the rest.
/// Each change is in exactly one.
std::vector<Suspect> choose_suspects(const Comparison& comparison, std::vector<NodeChange> changes);

}  // namespace opscope::profiler

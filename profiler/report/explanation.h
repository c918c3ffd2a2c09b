// What `opscope explain` has found, as a profile holds it.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "storage/profile.h"

namespace opscope::profiler {

struct Cause {
    enum class Kind : uint8_t { Cause, KnockOn, Undecided };

    std::vector<std::string> nodes;  ///< none for a key of the whole process
    std::vector<std::string> keys;   ///< "model" for nodes of the other file
    /// Of a cause, what it alone adds to the whole model's time. Otherwise the change of its rows.
    double ms = 0;
    std::optional<double> low;
    std::optional<double> high;
    double share = 0;  ///< of the total change
    Kind verdict = Kind::Undecided;
    std::string reason;
};

std::string_view name_of(Cause::Kind verdict);

struct Explanation {
    std::string baseline;
    std::string candidate;
    std::vector<Cause> causes;         ///< the largest first
    std::vector<std::string> cleared;  ///< the keys that differ, and alone change nothing
    int hybrids = 0;

    /// The sum of the shares of those that are causes. It is not 1 where they interact.
    [[nodiscard]] double explained() const;
};

/// Its entry in `Profile::recording`.
inline constexpr const char* kExplanationKey = "explanation";

void to_json(nlohmann::json& json, const Cause& cause);
void to_json(nlohmann::json& json, const Explanation& explanation);

/// Null if it has none. Throws if it has one that is damaged.
std::shared_ptr<const Explanation> explanation_of(const storage::Profile& profile);

}  // namespace opscope::profiler

// What the gates found, check by check.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace opscope::profiler {

/// In order of rank.
enum class GateStatus : uint8_t { Passed, Undecided, Failed };

inline const char* name_of(GateStatus status) {
    return std::array{"passed", "undecided", "failed"}[static_cast<size_t>(status)];
}

/// One gate on one pair of builds, in words.
struct GateCheck {
    std::string gate;       ///< "time"; or "evidence", for what keeps every gate from passing
    std::string threshold;  ///< "at most 3% more"
    std::string subject;    ///< the case and the builds
    std::string figure;     ///< what was measured
    GateStatus status = GateStatus::Passed;
    std::string reason;  ///< a whole sentence, unless it passed
};

struct GateResult {
    GateStatus status = GateStatus::Passed;
    std::vector<GateCheck> checks;  ///< none if no gate was given
};

}  // namespace opscope::profiler

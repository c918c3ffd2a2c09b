// The machine that a case ran on, which in a merged profile need not be the profile's.
#pragma once

#include "storage/profile.h"

namespace opscope::profiler {

inline const storage::Properties& machine_of(const storage::Profile& profile,
                                             const storage::Case& model_case) {
    return model_case.machine.empty() ? profile.machine : model_case.machine;
}

/// "AMD EPYC 9B45, 2 processors": what stays when the system is upgraded.
inline std::string machine_words(storage::Properties machine) {
    std::string words = machine["processor"];
    if (words.empty()) {
        const std::string& part = machine["processor part"];
        words = machine["architecture"] + (part.empty() ? "" : " part " + part);
    }
    if (const std::string& count = machine["processors"]; !count.empty()) {
        words += ", " + count + (count == "1" ? " processor" : " processors");
    }
    return words.empty() ? "an unknown machine" : words;
}

}  // namespace opscope::profiler

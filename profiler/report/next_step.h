// The command that is worth running after a report, in words that are ready to paste.
#pragma once

#include "profiler/report/advice_words.h"

namespace opscope::profiler {

struct NextStep {
    std::string purpose;               ///< "find the cause"
    std::vector<std::string> command;  ///< empty if there is none
};

/// A build to try, or else `tune` or `explain`.
NextStep remedy_step(const Report& report, const GivenAdvice& given);

/// `advice` is the report's own.
NextStep next_step(const Report& report, const std::vector<GivenAdvice>& advice);

/// Words as a POSIX shell would read them back.
std::string shell_line(const std::vector<std::string>& words);

}  // namespace opscope::profiler

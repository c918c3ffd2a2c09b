// The study files of resources/studies, which the build puts into the program.
#pragma once

#include <span>
#include <string_view>

namespace opscope::profiler {

struct StudyText {
    std::string_view name;
    std::string_view json;
};

/// In the order in which they are listed.
std::span<const StudyText> built_in_study_texts();

}  // namespace opscope::profiler

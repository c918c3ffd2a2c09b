#include "app/cli/sides.h"

#include "common/error.h"
#include "profiler/report/sides.h"
#include "profiler/request/request.h"

namespace opscope::cli {

profiler::ReportChoice choice_of(const Flags& flags) {
    require(flags.against.empty() || !flags.files.empty(), "--against needs a file on each side");
    profiler::ReportChoice choice{.baseline = flags.baseline,
                                  .candidate = flags.candidate,
                                  .drift = profiler::parse_allowance(flags.drift, "--drift"),
                                  .baseline_files = flags.against.empty() ? 0 : flags.files.size()};
    for (const auto by :
         {profiler::Breakdown::Type, profiler::Breakdown::Module, profiler::Breakdown::Repeat}) {
        choice.by = flags.by == name_of(by) ? by : choice.by;
    }
    if (!flags.tolerance.empty()) {
        choice.tolerance = profiler::parse_tolerance(flags.tolerance);
    }
    return choice;
}

std::vector<std::string> all_files(const Flags& flags) {
    std::vector<std::string> paths = flags.files;
    paths.insert(paths.end(), flags.against.begin(), flags.against.end());
    return paths;
}

std::vector<profiler::OpenProfile> open_sides(const Flags& flags) {
    require(flags.files.size() <= 2 || !flags.against.empty(),
            "{} files were given, and a report takes one or two; put --against before those of the "
            "candidate",
            flags.files.size());
    const profiler::ReportChoice choice = choice_of(flags);
    std::vector<profiler::OpenProfile> files;
    for (const std::string& path : all_files(flags)) {
        files.push_back(profiler::open_profile(path));
    }
    return profiler::into_sides(std::move(files), choice);
}

}  // namespace opscope::cli

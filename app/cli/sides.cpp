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
    using profiler::Breakdown;
    for (const auto by : {Breakdown::Node, Breakdown::Type, Breakdown::Module, Breakdown::Repeat}) {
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

std::vector<std::string> side_words(const Flags& flags) {
    std::vector<std::string> words = all_files(flags);
    if (!flags.against.empty()) {
        words.insert(words.begin() + std::ssize(flags.files), "--against");
    }
    for (const auto& [flag, value] :
         {std::pair("--baseline", flags.baseline), std::pair("--candidate", flags.candidate),
          std::pair("--drift", flags.drift)}) {
        if (!value.empty()) {
            words.insert(words.end(), {flag, value});
        }
    }
    return words;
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

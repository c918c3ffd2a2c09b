// `opscope view`: the window, or where that is not installed, the HTML report in a browser.
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/sides.h"
#include "common/environment.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/history/history_report.h"
#include "profiler/report/export.h"
#include "profiler/request/cache_output.h"
#include "storage/history/store.h"

namespace opscope::cli {
namespace {

// Returns only if the program cannot be started.
void become(const std::string& program, std::vector<std::string> words) {
    words.insert(words.begin(), program);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    execvp(program.c_str(), arguments.data());
}

std::vector<std::string> window_arguments(const Flags& flags) {
    std::vector<std::string> words;
    for (const auto& [flag, value] :
         {std::pair("--screenshot=", flags.output), std::pair("--baseline=", flags.baseline),
          std::pair("--candidate=", flags.candidate), std::pair("--view=", flags.view),
          std::pair("--theme=", flags.theme), std::pair("--drift=", flags.drift),
          std::pair("--size=", flags.size)}) {
        if (!value.empty()) {
            words.push_back(flag + value);
        }
    }
    if (flags.force) {
        words.emplace_back("--force");
    }
    words.push_back(fmt::format("--baseline-files={}", choice_of(flags).baseline_files));
    words.emplace_back("--");
    std::ranges::copy(all_files(flags), std::back_inserter(words));
    return words;
}

std::string page_of(const Flags& flags) {
    if (flags.files.size() == 1 && storage::is_history(flags.files[0])) {
        return profiler::history_html(profiler::analyze_history(
            storage::read_history(flags.files[0]), {.drift = choice_of(flags).drift}));
    }
    const std::vector<profiler::OpenProfile> files = open_sides(flags);
    return profiler::report_html(profiler::make_report(files, choice_of(flags)), files);
}

int show_in_browser(const Flags& flags) {
    require(flags.output.empty() && !flags.files.empty(),
            "the window is not installed, and the HTML report needs a profile and takes no "
            "screenshot");
    fs::path page =
        profiler::into_cache({}, "view-" + fs::path(flags.files[0]).stem().string()).output;
    page.replace_extension(".html");
    write_file(page, page_of(flags), /*force=*/true);
    std::cerr << "The report is in " << printable(page.string()) << '\n';
    if (const std::string browser = environment("BROWSER"); !browser.empty()) {
        become(browser, {page.string()});
    }
    become("xdg-open", {page.string()});
    return kDone;
}

}  // namespace

int view(const Flags& flags) {
    for (const std::string& window :
         {sibling_program("opscope-gui").string(), std::string("opscope-gui")}) {
        become(window, window_arguments(flags));
    }
    return show_in_browser(flags);
}

}  // namespace opscope::cli

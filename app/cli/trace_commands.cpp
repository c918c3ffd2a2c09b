// The commands that bring traces in, and take results out.
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/sides.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/report/export.h"
#include "storage/traces/import.h"

namespace opscope::cli {
namespace {

std::string counted(double count, std::string_view noun) {
    return fmt::format("{:.0f} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string import_summary(const storage::Build& build) {
    std::vector<std::string> parts{
        counted(build.figures.at("events"), "event"),
        counted(static_cast<double>(build.operators.size()), "operator")};
    if (const double kernels = build.figures.at("kernels"); kernels > 0) {
        parts.push_back(fmt::format("{} ({:.0f} unattributed)", counted(kernels, "kernel"),
                                    build.figures.at("unattributed_kernels")));
    }
    const std::string& source = build.options.at("iterations");
    parts.push_back(source == "none"
                        ? "no iterations"
                        : counted(static_cast<double>(build.sampled_runs.size()), "iteration") +
                              " by " + source);
    return printable(fmt::format("{} ({}): {}", build.name, build.options.at(storage::kTraceOption),
                                 join(parts, ", "))) +
           '\n';
}

}  // namespace

int import_traces(const Flags& flags) {
    require_not_an_input(flags.output, flags.files);
    {
        OutputFile output(flags.output, flags.force);
        const InterruptGuard guard;
        ProgressBar bar;
        int shown = -1;
        storage::import_traces(
            std::vector<fs::path>(flags.files.begin(), flags.files.end()), output.path(),
            [&](double done) {
                if (InterruptGuard::flag()) {
                    throw std::runtime_error("the import was stopped, and nothing was written");
                }
                if (const int percent = static_cast<int>(100 * done); percent > shown) {
                    shown = percent;
                    bar.show({done, "importing"});
                }
            });
        output.finish();
    }
    const storage::Profile profile = profiler::open_profile(flags.output).profile;
    for (const storage::Build& build : profile.cases[0].builds) {
        print_result(import_summary(build));
    }
    print_warnings(profile.warnings);
    std::cerr << "Saved " << printable(flags.output) << '\n';
    return kDone;
}

int export_profile(const Flags& flags) {
    require_not_an_input(flags.output, all_files(flags));
    const profiler::ExportRequest request{
        flags.output, flags.force, flags.anonymize, choice_of(flags), {flags.rows, flags.verbose}};
    profiler::check_export(request);
    const std::vector<profiler::OpenProfile> files = open_sides(flags);
    profiler::export_to(files, request);
    for (const profiler::OpenProfile& file : files) {
        print_warnings(profiler::profile_warnings(file));
    }
    std::cerr << "Saved " << printable(flags.output) << '\n';
    return kDone;
}

}  // namespace opscope::cli

// The commands that make and read profiles.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/recording/demo.h"
#include "profiler/report/report.h"

namespace opscope::cli {
namespace {

std::string environment(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
    return value == nullptr ? "" : value;
}

bool has_display() {
    return !environment("DISPLAY").empty() || !environment("WAYLAND_DISPLAY").empty();
}

fs::path demo_path() {
    fs::path folder = environment("XDG_CACHE_HOME");
    if (folder.empty()) {
        folder = environment("HOME").empty() ? fs::temp_directory_path()
                                             : fs::path(environment("HOME")) / ".cache";
    }
    fs::create_directories(folder / "opscope");
    return folder / "opscope" / "demo.opscope";
}

profiler::RecordOutcome record_with_progress(const Flags& flags) {
    require(flags.seconds > 0 && flags.seconds < 1e7,
            "--seconds {} is not valid; give a positive time", flags.seconds);
    profiler::RecordRequest request{.models = flags.files,
                                    .builds = profiler::parse_builds(flags.builds, flags.threads),
                                    .shapes = profiler::parse_shapes(flags.shapes),
                                    .sweep = profiler::parse_sweep(flags.dims),
                                    .data = flags.data,
                                    .calibration_data = flags.calibrate,
                                    .seed = flags.seed,
                                    .seconds = flags.seconds,
                                    .output = flags.output,
                                    .force = flags.force};
    if (!flags.tolerance.empty()) {
        request.tolerance = profiler::parse_tolerance(flags.tolerance);
    }
    const InterruptGuard guard;
    ProgressBar bar;
    return profiler::record(request, InterruptGuard::flag(),
                            [&](const profiler::Progress& progress) { bar.show(progress); });
}

// A lost build is told once, as the error that ends the command.
int conclude(const profiler::Report& report, const profiler::RecordOutcome& outcome, size_t rows) {
    print_result(profiler::report_text(report, rows));
    print_warnings(report.warnings);
    if (!outcome.failures.empty()) {
        print_error(fmt::format("{}; what was finished is in {}", join(outcome.failures, "; "),
                                outcome.path.string()));
        return kRunFailed;
    }
    std::cerr << "Saved " << printable(outcome.path.string()) << '\n';
    return kDone;
}

}  // namespace

int record(const Flags& flags) {
    const profiler::RecordOutcome outcome = record_with_progress(flags);
    const std::vector files{profiler::open_profile(outcome.path)};
    return conclude(profiler::make_report(files, {}), outcome, flags.rows);
}

int demo(const Flags& flags) {
    Flags wanted = flags;
    wanted.files = {profiler::kDemoModel};
    wanted.builds = profiler::demo_builds();
    if (flags.output.empty()) {  // the demo's own file, which each demo replaces
        wanted.output = demo_path().string();
        wanted.force = true;
        fs::remove(wanted.output + ".partial");
    }
    const profiler::RecordOutcome outcome = record_with_progress(wanted);
    const std::vector files{profiler::open_profile(outcome.path)};
    profiler::Report report = profiler::make_report(files, {});
    const profiler::Report quantized = profiler::make_report(files, {"signed", "shifted"});
    report.cases.front().comparisons.push_back(quantized.cases.front().comparisons.front());
    const int status = conclude(report, outcome, 5);
    if (status != kDone || !report.complete || !has_display()) {
        return status;
    }
    return view({.files = {outcome.path.string()}});
}

int compare(const Flags& flags) {
    profiler::ReportChoice choice{flags.baseline, flags.candidate};
    if (!flags.tolerance.empty()) {
        choice.tolerance = profiler::parse_tolerance(flags.tolerance);
    }
    std::vector<profiler::OpenProfile> files;
    for (const std::string& path : flags.files) {
        files.push_back(profiler::open_profile(path));
        std::error_code ignored;
        require(!fs::equivalent(path, flags.output, ignored),
                "{}: is the profile itself; choose another name for the report", path);
    }
    const profiler::Report report = profiler::make_report(files, choice);
    const std::string text = flags.format == "json" ? profiler::report_json(report)
                                                    : profiler::report_text(report, flags.rows);
    if (flags.output.empty()) {
        print_result(text);
    } else {
        write_file(flags.output, text, flags.force);
    }
    print_warnings(report.failures);
    print_warnings(report.warnings);
    return kDone;
}

int view(const Flags& flags) {
    const fs::path program = sibling_program("opscope-gui");
    std::vector<std::string> words{program.string()};
    if (!flags.output.empty()) {
        words.push_back("--screenshot=" + flags.output);
    }
    if (!flags.baseline.empty()) {
        words.push_back("--baseline=" + flags.baseline);
    }
    if (!flags.candidate.empty()) {
        words.push_back("--candidate=" + flags.candidate);
    }
    if (flags.force) {
        words.emplace_back("--force");
    }
    words.emplace_back("--");
    words.insert(words.end(), flags.files.begin(), flags.files.end());
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    execv(program.c_str(), arguments.data());
    throw std::runtime_error(fmt::format("cannot start {}: {}; `opscope compare` needs no window",
                                         program.string(), system_error_text()));
}

}  // namespace opscope::cli

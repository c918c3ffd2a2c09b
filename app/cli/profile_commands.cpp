// The commands that make and read profiles.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/sides.h"
#include "common/environment.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/report/export.h"
#include "profiler/report/gates.h"
#include "profiler/request/cache_output.h"
#include "profiler/request/demo.h"
#include "profiler/study/study.h"

namespace opscope::cli {
namespace {

bool has_display() {
    return !environment("DISPLAY").empty() || !environment("WAYLAND_DISPLAY").empty();
}

// Without -o, a command has a file of its own in the cache folder, which it replaces each time.
void choose_output(profiler::RecordRequest& request, const Flags& flags, const std::string& name) {
    request.output = flags.output;
    request.force = flags.force;
    request.resume = flags.resume;
    if (flags.output.empty()) {
        request = profiler::into_cache(std::move(request), name);
    }
}

profiler::RecordRequest request_of(const Flags& flags) {
    return {
        .experiments = {{.models = flags.files,
                         .builds = profiler::parse_builds(flags.builds, flags.threads),
                         .shapes = flags.shapes,
                         .attributes = flags.attributes,
                         .sweep = profiler::parse_sweep(flags.dims),
                         .data = flags.data,
                         .calibration_data = flags.calibrate,
                         .labels = flags.labels,
                         .metric = flags.metric,
                         .seconds = flags.seconds.value_or(profiler::Experiment{}.seconds),
                         .training = flags.train ? std::optional(flags.training) : std::nullopt}},
        .seed = flags.seed,
        .timeout_seconds = flags.timeout,
        .latency_only = flags.latency_only,
        .output = flags.output,
        .force = flags.force,
        .resume = flags.resume};
}

// A study file may come from anyone.
void require_consent(const profiler::Study& study, const Flags& flags) {
    if (study.commands.empty() || flags.allow_commands) {
        return;
    }
    const std::string commands = join(study.commands, "; ");
    std::string answer;
    if (isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0) {
        std::cerr << "This study starts: " << printable(commands) << "\nGo on? [y/N] ";
        std::getline(std::cin, answer);
    }
    require(to_lower(answer) == "y" || to_lower(answer) == "yes",
            "{}: would start '{}'; pass --allow-commands if you trust that", flags.files[0],
            commands);
}

std::string formatted(const profiler::Report& report,
                      const std::vector<profiler::OpenProfile>& files, const Flags& flags) {
    if (flags.format == "html") {
        return profiler::report_html(report, files);
    }
    if (flags.format == "markdown") {
        return profiler::report_markdown(report, flags.rows);
    }
    if (flags.format == "csv") {
        return profiler::report_csv(report);
    }
    return flags.format == "json" ? profiler::report_json(report)
                                  : profiler::report_text(report, flags.rows);
}

int status_of(const profiler::GateResult& gates) {
    const bool failed = gates.status == profiler::GateStatus::Failed;
    for (const std::string& reason : gates.reasons) {
        std::cerr << "opscope: gate: " << printable(reason) << '\n';
    }
    if (gates.status == profiler::GateStatus::Passed) {
        return kDone;
    }
    return failed ? kGateFailed : kGateUndecided;
}

profiler::RecordOutcome record_with_progress(profiler::RecordRequest request, const Flags& flags) {
    if (!flags.tolerance.empty()) {
        request.tolerance = profiler::parse_tolerance(flags.tolerance);
    }
    request.stops_early = !flags.no_early_stop;
    const InterruptGuard guard;
    ProgressBar bar;
    return profiler::record(request, InterruptGuard::flag(),
                            [&](const profiler::Progress& progress) { bar.show(progress); });
}

// A lost build or model is told once, as the error that ends the command.
int conclude(const profiler::Report& report, const profiler::RecordOutcome& outcome, size_t rows) {
    print_result(profiler::report_text(report, rows));
    print_warnings(report.warnings);
    if (!outcome.failures.empty()) {
        print_error(fmt::format("{}; what was finished is in {}", join(outcome.failures, "; "),
                                outcome.path.string()));
        return outcome.bad_input ? kBadInput : kRunFailed;
    }
    std::cerr << "Saved " << printable(outcome.path.string()) << '\n';
    return kDone;
}

int record_and_report(const profiler::RecordRequest& request, const Flags& flags) {
    const profiler::RecordOutcome outcome = record_with_progress(request, flags);
    const std::vector files{profiler::open_profile(outcome.path)};
    return conclude(profiler::make_report(files, {.by = choice_of(flags).by}), outcome, flags.rows);
}

}  // namespace

int record(const Flags& flags) {
    return record_and_report(request_of(flags), flags);
}

int study(const Flags& flags) {
    if (flags.files.empty()) {
        for (const profiler::StudyEntry& entry : profiler::built_in_studies()) {
            print_result(fmt::format("{:<22}{}\n", entry.name, entry.title));
        }
        return kDone;
    }
    profiler::Study chosen = profiler::load_study(
        flags.files[0],
        {flags.full, flags.builds, flags.backend, flags.threads, flags.seconds, flags.dims});
    require_consent(chosen, flags);
    std::error_code ignored;
    require(!fs::equivalent(flags.files[0], flags.output, ignored),
            "{}: is the study itself; choose another name for the profile", flags.output);
    choose_output(chosen.request, flags, "study-" + chosen.name);
    return record_and_report(chosen.request, flags);
}

int demo(const Flags& flags) {
    Flags wanted = flags;
    wanted.files = {profiler::kDemoModel};
    wanted.builds = profiler::demo_builds();
    wanted.seconds = flags.seconds.value_or(profiler::kDemoSeconds);
    profiler::RecordRequest request = request_of(wanted);
    choose_output(request, flags, "demo");
    const profiler::RecordOutcome outcome = record_with_progress(request, flags);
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
    for (const std::string& path : all_files(flags)) {
        std::error_code ignored;
        require(!fs::equivalent(path, flags.output, ignored),
                "{}: is the profile itself; choose another name for the report", path);
    }
    const std::vector<profiler::OpenProfile> files = open_sides(flags);
    const profiler::Report report = profiler::make_report(files, choice_of(flags));
    require(std::isfinite(flags.fail_sqnr.value_or(0)), "--fail-sqnr takes a number of decibels");
    const profiler::GateResult gates = profiler::check_gates(
        report,
        {.slower = profiler::parse_allowance(flags.fail_slower, "--fail-slower"),
         .p99 = profiler::parse_allowance(flags.fail_p99, "--fail-p99"),
         .cold_start = profiler::parse_allowance(flags.fail_cold_start, "--fail-cold-start"),
         .memory = profiler::parse_allowance(flags.fail_memory, "--fail-memory"),
         .sqnr_db = flags.fail_sqnr});
    const std::string text = formatted(report, files, flags);
    if (flags.output.empty()) {
        print_result(text);
    } else {
        write_file(flags.output, text, flags.force);
    }
    print_warnings(report.failures);
    print_warnings(report.warnings);
    return status_of(gates);
}

}  // namespace opscope::cli

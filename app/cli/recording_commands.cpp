// The commands that record.
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/recording.h"
#include "app/cli/sides.h"
#include "common/environment.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/bisect/bisect.h"
#include "profiler/remote/agent.h"
#include "profiler/remote/job.h"
#include "profiler/remote/place.h"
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

profiler::RecordOutcome record_with_progress(const profiler::RecordRequest& request,
                                             const Flags& flags,
                                             const fs::path& temporary_inputs = {}) {
    profiler::Place place = profiler::parse_place(flags.on);
    place.temporary_inputs = temporary_inputs;
    place.package = flags.package;
    const InterruptGuard guard;
    ProgressBar bar;
    return profiler::record_on(place, with_common_flags(request, flags), InterruptGuard::flag(),
                               [&](const profiler::Progress& progress) { bar.show(progress); });
}

int record_and_report(const profiler::RecordRequest& request, const Flags& flags,
                      const fs::path& temporary_inputs = {}) {
    const profiler::RecordOutcome outcome = record_with_progress(request, flags, temporary_inputs);
    const std::vector files{profiler::open_profile(outcome.path)};
    return conclude(profiler::make_report(files, {.by = choice_of(flags).by}), outcome, flags);
}

}  // namespace

int record(const Flags& flags) {
    const TemporaryFolder folder;
    return record_and_report(request_with_text(flags, folder), flags,
                             flags.text.empty() ? fs::path() : folder.path());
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
    require_not_an_input(flags.output, flags.files);
    choose_output(chosen.request, flags, "study-" + chosen.name);
    Flags without_model = flags;  // a study's name is none
    without_model.files.clear();
    return record_and_report(chosen.request, without_model);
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
    const int status = conclude(report, outcome, wanted);
    if (status != kDone || !report.complete || !has_display()) {
        return status;
    }
    return view({.files = {outcome.path.string()}});
}

int bisect(const Flags& flags) {
    profiler::BisectRequest request{
        request_of(flags), flags.good, flags.bad, flags.command,
        profiler::parse_allowance(flags.slower, "--slower").value_or(0)};
    require(request.slower > 0 && request.slower < 1,
            "--slower {} is not valid; give a share above 0% and below 100%", flags.slower);
    request.recording.experiments[0].seconds = flags.seconds.value_or(profiler::kStepSeconds);
    request.recording.tolerance = std::min(request.recording.tolerance, request.slower / 2);
    if (!flags.output.empty()) {
        const OutputFile rehearsal(flags.output, flags.force);
    }
    const profiler::BisectResult result = [&] {
        const InterruptGuard guard;
        ProgressBar bar;
        return profiler::bisect(request, InterruptGuard::flag(),
                                [&](const profiler::Progress& progress) { bar.show(progress); });
    }();
    print_result(flags.format == "json" ? profiler::bisect_json(result)
                                        : profiler::bisect_text(result, style_of(flags)));
    using Kind = profiler::Slowdown::Kind;
    const profiler::Slowdown* found = result.first(Kind::Regression);
    if (found = found != nullptr ? found : result.first(Kind::Spread); found != nullptr) {
        const fs::path profile = result.profile_of(found->step);
        if (!flags.output.empty()) {
            write_file(flags.output, read_file(profile), flags.force);
        }
        std::cerr << "Saved " << printable(flags.output.empty() ? profile.string() : flags.output)
                  << '\n';
    }
    return found == nullptr && result.first(Kind::Undecided) != nullptr ? kGateUndecided : kDone;
}

int agent(const Flags& flags) {
    if (flags.files.empty()) {
        profiler::serve_connection();
        return kDone;
    }
    return profiler::JobFolder(flags.files[0]).run() ? kDone : kRunFailed;
}

}  // namespace opscope::cli

#include "app/cli/recording.h"

#include <iostream>

#include "app/cli/console.h"
#include "app/cli/invocation.h"
#include "common/same_file.h"
#include "common/text.h"

namespace opscope::cli {

profiler::RecordRequest request_of(const Flags& flags) {
    return {.experiments = {{.models = flags.files,
                             .builds = profiler::parse_builds(flags.builds, flags.threads),
                             .shapes = flags.shapes,
                             .attributes = flags.attributes,
                             .sweep = profiler::parse_sweep(flags.dims),
                             .data = flags.data,
                             .calibration_data = flags.calibrate,
                             .labels = flags.labels,
                             .metric = flags.metric,
                             .seconds = flags.seconds.value_or(
                                 flags.generate > 0 ? profiler::kGenerationSeconds
                                                    : profiler::Experiment{}.seconds),
                             .training = flags.train ? std::optional(flags.training) : std::nullopt,
                             .generation = {flags.generate, flags.prompt_file, flags.tokenizer}}},
            .seed = flags.seed,
            .timeout_seconds = flags.timeout,
            .latency_only = flags.latency_only,
            .output = flags.output,
            .force = flags.force,
            .resume = flags.resume};
}

profiler::RecordRequest request_with_text(const Flags& flags, const TemporaryFolder& folder) {
    profiler::RecordRequest request = request_of(flags);
    if (!flags.text.empty()) {
        require_not_an_input(flags.output, std::array{flags.text, flags.tokenizer});
        const InterruptGuard guard;
        request.experiments[0] = with_text(request.experiments[0], {flags.text, flags.tokenizer},
                                           folder.path(), InterruptGuard::flag());
    }
    return request;
}

profiler::RecordRequest with_common_flags(profiler::RecordRequest request, const Flags& flags) {
    if (!flags.tolerance.empty()) {
        request.tolerance = profiler::parse_tolerance(flags.tolerance);
    }
    request.stops_early = !flags.no_early_stop;
    request.commit = trim(flags.commit);
    request.label = trim(flags.label);
    return request;
}

// A lost build or model is told once, as the error that ends the command.
int conclude(profiler::Report report, const profiler::RecordOutcome& outcome, const Flags& flags) {
    report.invocation = invocation_of(flags, outcome.path, report.cases.size());
    print_report(report, flags);
    print_warnings(report.warnings);
    if (!outcome.failures.empty()) {
        print_error(fmt::format("{}; what was finished is in {}", join(outcome.failures, "; "),
                                outcome.path.string()));
        return outcome.bad_input ? kBadInput : kRunFailed;
    }
    std::cerr << "Saved " << printable(outcome.path.string()) << '\n';
    return kDone;
}

}  // namespace opscope::cli

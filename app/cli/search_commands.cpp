// From "slower" to its cause, and to the model to ship.
#include <iostream>

#include "app/cli/console.h"
#include "app/cli/recording.h"
#include "app/cli/sides.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/explain/explain.h"
#include "profiler/recording/conversion.h"
#include "profiler/report/search_blocks.h"
#include "profiler/request/runtimes.h"
#include "profiler/tune/tune.h"

namespace opscope::cli {
namespace {

template <typename Search>
profiler::RecordOutcome search_with_progress(const Search& search) {
    const InterruptGuard guard;
    ProgressBar bar;
    return search(InterruptGuard::flag(),
                  [&](const profiler::Progress& progress) { bar.show(progress); });
}

profiler::Budget budget_of(const Flags& flags) {
    using Measure = profiler::Budget::Measure;
    std::vector<profiler::Budget> given;
    for (const auto& [measure, limit] : {std::pair{Measure::Cosine, flags.min_cosine},
                                         {Measure::Sqnr, flags.min_sqnr},
                                         {Measure::Drop, flags.max_drop},
                                         {Measure::Kl, flags.max_kl}}) {
        if (limit) {
            given.push_back({measure, *limit});
        }
    }
    require(given.size() == 1,
            "give one budget: --min-cosine, --min-sqnr, --max-drop with --labels, or --max-kl");
    given[0].share = profiler::parse_allowance(flags.share, "--share").value_or(given[0].share);
    return given[0];
}

void check_conversion(const profiler::BuildSpec& build, const Flags& flags) {
    profiler::check_keys_for_file(build);
    for (const auto& [key, value] : profiler::from_file(build, {}).public_options()) {
        require(key == "runtime" || key == "threads" || key == "model",
                "the key '{}' chooses how a model runs, and has no form in an ONNX file", key);
    }
    require(!build.needs_calibration() || !profiler::is_path(flags.files[0]) ||
                !flags.calibrate.empty() || !flags.data.empty() || !flags.text.empty(),
            "this build needs the ranges of real inputs; give --calibrate or --text, or use "
            "quant=dynamic without smooth");
    require_not_an_input(flags.output,
                         std::array{flags.files[0], build.model, flags.calibrate, flags.data});
    require_replaceable(flags.output, flags.force);
}

}  // namespace

int explain(const Flags& flags) {
    const TemporaryFolder folder;
    profiler::RecordRequest request = with_common_flags(request_with_text(flags, folder), flags);
    request.experiments[0].seconds = flags.seconds.value_or(profiler::kExplainSeconds);
    const profiler::RecordOutcome outcome =
        search_with_progress([&](const auto& cancel, const auto& show) {
            return profiler::explain(request, flags.nodes, cancel, show);
        });
    const std::vector files{profiler::open_profile(outcome.path)};
    return conclude(profiler::make_report(files, {.by = choice_of(flags).by}), outcome, flags);
}

int tune(const Flags& flags) {
    profiler::TuneRequest request{with_common_flags(request_of(flags), flags),
                                  {flags.text, flags.tokenizer},
                                  budget_of(flags),
                                  flags.save,
                                  flags.save_recipe};
    request.recording.experiments[0].seconds = flags.seconds.value_or(profiler::kTuneSeconds);
    const profiler::RecordOutcome outcome =
        search_with_progress([&](const auto& cancel, const auto& show) {
            return profiler::tune(request, cancel, show);
        });
    const std::vector files{profiler::open_profile(outcome.path)};
    const int status =
        conclude(profiler::make_report(files, {.by = choice_of(flags).by}), outcome, flags);
    const bool met = profiler::tuning_of(files[0].profile)->met;
    for (const std::string& file : {flags.save, flags.save_recipe}) {
        if (!file.empty()) {
            std::cerr << (met ? "Saved " : "Nothing to save as ") << printable(file) << '\n';
        }
    }
    const bool lacks_a_file = !met && !(flags.save + flags.save_recipe).empty();
    return status == kDone && lacks_a_file ? kGateFailed : status;
}

int convert(const Flags& flags) {
    profiler::BuildSpec build = profiler::parse_builds(flags.builds, 0).front();
    build.options.erase("runtime");
    check_conversion(build, flags);
    const TemporaryFolder folder;
    profiler::RecordRequest request = request_with_text(flags, folder);
    profiler::Experiment& experiment = request.experiments[0];
    experiment.builds = {build};
    require(experiment.sweep.size() == 1, "this command takes one size for each --dim");
    const InterruptGuard guard;
    const profiler::Workload workload =
        prepare_workload(request, experiment, flags.files[0], experiment.sweep[0], folder.path(),
                         InterruptGuard::flag());
    const profiler::ConvertedFile file =
        profiler::Conversions(request, workload, InterruptGuard::flag()).convert(build);
    write_file(flags.output, read_file(file.path), flags.force);
    print_result(printable(fmt::format("{}  {}  layers: {}", flags.output,
                                       bytes_words(static_cast<double>(fs::file_size(file.path))),
                                       file.layers.empty() ? "all as they were"
                                                           : profiler::layers_words(file.layers))) +
                 '\n');
    print_warnings(file.warnings);
    return kDone;
}

}  // namespace opscope::cli

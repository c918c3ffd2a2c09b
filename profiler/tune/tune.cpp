#include "profiler/tune/tune.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/clock.h"
#include "common/same_file.h"
#include "engine/formats/model_files.h"
#include "engine/graph/node_options.h"
#include "engine/load_model.h"
#include "profiler/recording/annotation.h"
#include "profiler/report/report.h"
#include "profiler/request/recipe.h"
#include "profiler/request/runtimes.h"
#include "profiler/tune/search.h"

namespace opscope::profiler {
namespace {

constexpr double kCalibrationTime = 0.04;
constexpr double kConfirmingTime = 0.15;

void check_budget(const Budget& budget, const Experiment& experiment) {
    const bool is_cosine = budget.measure == Budget::Measure::Cosine;
    require(std::isfinite(budget.limit) && (budget.is_floor() || budget.limit >= 0) &&
                (!is_cosine || std::abs(budget.limit) <= 1),
            "--{} {} is not valid; give {}", name_of(budget.measure), budget.limit,
            is_cosine ? "a cosine, such as 0.995" : "a number from 0 up");
    require(budget.share > 0 && budget.share <= 1, "--share is not valid; give one such as 95%");
    require(experiment.labels.empty() != (budget.measure == Budget::Measure::Drop),
            "--max-drop and --labels go together");
}

// All that can be told before the search has taken its time.
void check_tuning(const TuneRequest& request) {
    const RecordRequest& recording = request.recording;
    const Experiment& experiment = recording.experiments.at(0);
    experiment.check();
    check_budget(request.budget, experiment);
    require(
        experiment.builds.size() == 1 && experiment.sweep.size() == 1,
        "tune takes one --build, which is where the model will run, and one size for each --dim");
    const BuildSpec& build = experiment.builds[0];
    const std::string& model = experiment.models.at(0);
    require(!is_program(model) && !is_single_operator(model) && build.worker.empty() &&
                build.model.empty(),
            "tune takes an ONNX or MXNet model, on the built-in engine, ONNX Runtime or OpenVINO");
    const storage::Properties arithmetic = keys_for_file(build);
    for (const char* key : {"quant", "smooth", "precision", engine::kRulesKey}) {
        require(!arithmetic.contains(key),
                "tune chooses each layer's number format; drop {} from --build", key);
    }
    std::vector<fs::path> taken{model,
                                experiment.data,
                                experiment.calibration_data,
                                experiment.labels,
                                request.text.file,
                                request.text.tokenizer};
    std::set<fs::path> outputs;
    for (const fs::path& output : {recording.output, request.save, request.save_recipe}) {
        if (!output.empty()) {
            require_not_an_input(output, taken);
            require(outputs.insert(fs::weakly_canonical(fs::absolute(output))).second,
                    "{}: is named for two outputs", output.string());
            require_replaceable(output, recording.force);
            require(fs::is_directory(fs::absolute(output).parent_path()),
                    "{}: its folder does not exist", output.string());
        }
    }
    require(request.save.empty() || !engine::is_mxnet(model),
            "--save writes ONNX, and so takes no MXNet model");
}

// What the search leaves for after its workers have ended.
struct Proposal {
    Found found;
    BuildSpec tuned;
    fs::path file;
};

}  // namespace

RecordOutcome tune(const TuneRequest& request, const std::atomic<bool>& cancel,
                   const std::function<void(const Progress&)>& on_progress) {
    check_tuning(request);
    const int64_t start = now_ns();
    RecordRequest recording = request.recording;
    Experiment& experiment = recording.experiments[0];
    const double seconds = experiment.seconds;
    const TuneProgress report = [&](const std::string& stage, double fraction) {
        on_progress({fraction, stage, seconds * (1 - fraction)});
    };
    report("reading the data", 0);
    const TemporaryFolder scratch;
    std::optional<engine::Graph> graph = engine::load_model(experiment.models[0]);
    std::vector<engine::SourceNode> sources = source_nodes(*graph);
    const SampleSplit samples(*graph, request, new_folder(scratch.path()), cancel);
    graph.reset();
    experiment.data = samples.timed().string();
    experiment.sweep = {{}};
    experiment.labels.clear();
    experiment.metric.clear();
    experiment.builds[0].name = kOriginalBuild;

    Proposal proposal{.tuned = experiment.builds[0]};
    {
        Workload workload = prepare_workload(recording, experiment, experiment.models[0], {},
                                             scratch.path(), cancel);
        Evaluator evaluator(request, workload, std::move(sources), cancel);
        workload.calibration_data = experiment.calibration_data = samples.calibration(
            batches_within(kCalibrationTime * seconds, 3, evaluator.original().latency_ms(), 8));
        proposal.found = search_mixes(request, evaluator, samples, report);
        if (!proposal.found.picks.empty()) {
            proposal.tuned = evaluator.build_of(proposal.found.picks);
            proposal.file = request.save.empty()
                                ? fs::path()
                                : evaluator.conversions().convert(proposal.tuned).path;
        }
    }
    Tuning& tuning = proposal.found.tuning;
    tuning.search_s = seconds_since(start);

    experiment.seconds = std::max(kConfirmingTime * seconds, (seconds - tuning.search_s) / 2);
    if (proposal.found.picks.empty()) {
        experiment.calibration_data.clear();
    } else {
        proposal.tuned.name = kTunedBuild;
        experiment.builds.push_back(proposal.tuned);
    }
    RecordOutcome outcome = record(recording, cancel, [&](Progress progress) {
        progress.fraction = 0.8 + 0.2 * progress.fraction;
        on_progress(progress);
    });
    const std::vector files{open_profile(outcome.path)};
    if (outcome.failures.empty() && !proposal.found.picks.empty()) {
        const Verdict verdict = make_report(files, {}).cases.at(0).comparisons.at(0).total.verdict;
        tuning.met = verdict == Verdict::Faster;
    }
    annotate(outcome.path, files[0].profile, kTuningKey, tuning, proposal.found.warnings);
    if (tuning.met && !request.save.empty()) {
        write_file(request.save, read_file(proposal.file), recording.force);
    }
    if (tuning.met && !request.save_recipe.empty()) {
        write_file(request.save_recipe, recipe_text(proposal.tuned.rules()), recording.force);
    }
    return outcome;
}

}  // namespace opscope::profiler

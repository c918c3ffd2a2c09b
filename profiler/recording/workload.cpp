#include "profiler/recording/workload.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace opscope::profiler {
namespace {

// A single operator's constant inputs and its attributes are in no other field of its case.
std::string label_of(const Experiment& experiment, const std::string& model) {
    if (!experiment.label.empty() || !is_single_operator(model)) {
        return experiment.label;
    }
    std::vector<std::string> words = experiment.attributes;
    if (experiment.shapes.size() > 1) {
        words.insert(words.begin(), experiment.shapes.begin() + 1, experiment.shapes.end());
    }
    return join(words, " ");
}

// Without those of the samples that the worker has held out, which it lists from the last one on.
std::shared_ptr<const Labels> scored_labels(Labels labels, const Json& reply, Workload& workload) {
    const auto held_out = reply.value("held_out", std::vector<std::pair<int64_t, int64_t>>{});
    int64_t spared = 0;
    for (const auto& [first, count] : held_out) {
        spared += count;
    }
    int64_t samples = spared;
    for (const Json& batch : workload.labelled_batches) {
        samples += batch.at("samples").get<int64_t>();
    }
    require(samples == labels.count(), "{}: has {} labels, and the data has {} samples",
            workload.experiment->labels, labels.count(), samples);
    for (const auto& [first, count] : held_out) {
        labels.leave_out(first, count);
    }
    if (spared > 0) {
        workload.warnings.push_back(
            fmt::format("{} of the {} labelled samples calibrate int8, and no build is scored on "
                        "them; --calibrate gives other data",
                        spared, samples));
    }
    return std::make_shared<Labels>(std::move(labels));
}

}  // namespace

fs::path new_folder(const fs::path& parent) {
    for (int number = 0;; ++number) {
        if (fs::path folder = parent / std::to_string(number); fs::create_directory(folder)) {
            return folder;
        }
    }
}

Workload prepare_workload(const RecordRequest& request, const Experiment& experiment,
                          const std::string& model, const Dims& dims, const fs::path& scratch,
                          const std::atomic<bool>& cancel) {
    Workload workload{.experiment = &experiment, .folder = new_folder(scratch)};
    const bool for_others = std::ranges::any_of(experiment.builds, [](const BuildSpec& build) {
        return !build.other_runtime().empty() && build.model.empty();
    });
    const bool for_workers = std::ranges::any_of(experiment.builds, [](const BuildSpec& build) {
        return !build.worker.empty() && build.model.empty();
    });
    std::optional<Labels> labels;
    if (!experiment.labels.empty()) {
        labels.emplace(experiment.labels, experiment.metric);
    }
    Json question{
        {"request", "inputs"},
        {"model", model},
        {"shapes", is_single_operator(model) ? Shapes{} : parse_shapes(experiment.shapes)},
        {"dims", dims},
        {"data", experiment.data},
        {"labelled", labels.has_value()},
        {"seed", request.seed},
        {"for_others", for_others},
        {"for_workers", for_workers},
        {"folder", workload.folder.string()}};
    if (is_single_operator(model)) {
        question["operator"] = {{"shapes", experiment.shapes},
                                {"attributes", experiment.attributes}};
    }
    if (std::ranges::any_of(experiment.builds, &BuildSpec::is_quantized)) {
        question["calibrate"] = experiment.calibration_data;
    }
    const Json reply = Worker({request.program.string(), "worker"}, {}, cancel).ask(question);
    workload.model = reply.value("model", model);
    workload.input_files = reply.at("inputs");
    workload.labelled_batches = reply.value("batches", Json::array());
    workload.warnings = reply.at("warnings");
    workload.calibration_data = reply.value("calibration_data", "");
    workload.calibrated_on_judged = reply.value("calibrated_on_judged", false);
    workload.header = {.model = public_name(model),
                       .inputs = workload.input_files,
                       .label = label_of(experiment, model),
                       .generated = reply.value("generated", false),
                       .guessed_sizes = reply.value("guessed", Dims{})};
    if (experiment.training) {
        workload.header.train = true;
        workload.header.training = training_for(*experiment.training, model);
    }

    std::vector<std::string> hashes;
    for (const Json& file : workload.input_files) {
        hashes.push_back(content_hash(file.at("path").get<std::string>()));
    }
    workload.header.inputs_hash = join(hashes, " ");
    if (labels) {
        workload.labels = scored_labels(std::move(*labels), reply, workload);
    }
    return workload;
}

}  // namespace opscope::profiler

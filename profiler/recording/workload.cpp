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
    if (!experiment.labels.empty()) {
        workload.labels = std::make_shared<Labels>(experiment.labels, experiment.metric);
    }
    Json question{
        {"request", "inputs"},
        {"model", model},
        {"shapes", is_single_operator(model) ? Shapes{} : parse_shapes(experiment.shapes)},
        {"dims", dims},
        {"data", experiment.data},
        {"labelled", workload.labels != nullptr},
        {"seed", request.seed},
        {"for_others", for_others},
        {"folder", workload.folder.string()}};
    if (is_single_operator(model)) {
        question["operator"] = {{"shapes", experiment.shapes},
                                {"attributes", experiment.attributes}};
    }
    const Json reply = Worker({request.program.string(), "worker"}, {}, cancel).ask(question);
    workload.model = reply.value("model", model);
    workload.input_files = reply.at("inputs");
    workload.labelled_batches = reply.value("batches", Json::array());
    workload.warnings = reply.at("warnings");
    workload.header = {.model = public_name(model),
                       .inputs = workload.input_files,
                       .label = label_of(experiment, model)};
    if (experiment.training) {
        workload.header.train = true;
        workload.header.training = training_for(*experiment.training, model);
    }

    std::vector<std::string> hashes;
    for (const Json& file : workload.input_files) {
        hashes.push_back(content_hash(file.at("path").get<std::string>()));
    }
    workload.header.inputs_hash = join(hashes, " ");

    int64_t samples = 0;
    for (const Json& batch : workload.labelled_batches) {
        samples += batch.at("samples").get<int64_t>();
    }
    if (workload.labels && samples != workload.labels->count()) {
        reject("{}: has {} labels, and the data has {} samples", experiment.labels,
               workload.labels->count(), samples);
    }
    return workload;
}

}  // namespace opscope::profiler

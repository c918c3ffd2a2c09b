#include "profiler/recording/workload.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "engine/core/processors.h"
#include "engine/formats/model_files.h"
#include "profiler/recording/conversion.h"
#include "profiler/request/runtimes.h"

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

// Those with a worker of their own that run the case's model. A program needs one in any case.
std::vector<BuildSpec> possible_readers(const Experiment& experiment, const std::string& model) {
    std::vector<BuildSpec> builds;
    BuildSpec spare;
    for (const BuildSpec& given : experiment.builds) {
        const BuildSpec build = for_model(given, model);
        if (!build.model.empty() && build.model != model) {
            spare.python = is_program(build.model) ? build.python : spare.python;
        } else if (!build.worker.empty() || !build.other_runtime().empty()) {
            builds.push_back(build);
        }
    }
    if (is_program(model)) {
        builds.push_back(for_model(spare, model));
    }
    return builds;
}

// The built-in worker makes the inputs of the models whose names it knows. For any other, the first
// of the model's own workers that offers to.
Json make_inputs(const RecordRequest& request, const Workload& workload, const Json& question,
                 const std::atomic<bool>& cancel) {
    const std::string model = question.at("model");
    if (is_path(model) && !to_lower(model).ends_with(".onnx") && !engine::is_mxnet(model)) {
        for (const BuildSpec& build : possible_readers(*workload.experiment, model)) {
            Worker worker(worker_command(build, request.program, workload.folder), {}, cancel,
                          request.timeout_seconds.value_or(Worker::kUsualPatience));
            if (worker.offers("inputs")) {
                Json own = load_request(build, model, new_folder(workload.folder), request.seed);
                own.update(question);
                return worker.ask(own);
            }
        }
    }
    return Worker({request.program.string(), "worker"}, {}, cancel).ask(question);
}

}  // namespace

BuildSpec Workload::to_run(const BuildSpec& spec) const {
    const fs::path file = converted.contains(spec.name) ? converted.at(spec.name) : fs::path();
    if (file.empty() && needs_conversion(spec)) {
        throw std::logic_error("a build's file was not converted, so its keys would be lost");
    }
    return for_model(needs_onnx_file(spec) ? from_file(spec, file) : spec, model);
}

Json load_request(const BuildSpec& spec, const std::string& model, const fs::path& scratch,
                  uint64_t seed) {
    Json request{{"request", "load"},
                 {"model", spec.model.empty() ? model : spec.model},
                 {"scratch", scratch.string()},
                 {"options", spec.options},
                 {"seed", seed}};
    // Every runtime has a default of its own, and builds must not differ by that.
    if (const engine::Options options = engine::parse_options(spec.options); options.threads == 0) {
        request["options"]["threads"] = std::to_string(engine::default_thread_count(options.cpus));
    }
    return request;
}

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
        return needs_onnx_file(build) && build.model.empty();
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
    if (std::ranges::any_of(experiment.builds, &BuildSpec::needs_calibration)) {
        question["calibrate"] = experiment.calibration_data;
    }
    const Json reply = make_inputs(request, workload, question, cancel);
    workload.model = reply.value("model", model);
    workload.input_files = reading_replies([&] { return reply.at("inputs"); });
    workload.labelled_batches = reply.value("batches", Json::array());
    workload.warnings = reply.value("warnings", workload.warnings);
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
    convert_for_runtimes(request, workload, cancel);
    return workload;
}

}  // namespace opscope::profiler

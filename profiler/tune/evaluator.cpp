#include "profiler/tune/evaluator.h"

#include "profiler/protocol/tensor_files.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

std::vector<engine::Tensor> tensors_in(const Json& files) {
    std::vector<engine::Tensor> tensors;
    std::ranges::transform(files, std::back_inserter(tensors), load_tensor);
    return tensors;
}

}  // namespace

Evaluator::Evaluator(const TuneRequest& request, const Workload& workload,
                     std::vector<engine::SourceNode> sources, const std::atomic<bool>& cancel)
    : request_(&request),
      workload_(&workload),
      cancel_(&cancel),
      base_(workload.experiment->builds.at(0)),
      sources_(std::move(sources)),
      engine_({request.recording.program.string(), "worker"}, {}, cancel),
      conversions_(request.recording, workload, cancel),
      original_(request.recording, workload, workload.to_run(base_), {}, cancel) {
    const Json reply = engine_.ask(engine_request("layers", base_));
    for (const Json& group : reply.at("groups")) {
        groups_.push_back({group.at("nodes"), group.at("convolution")});
    }
}

// With only the keys of the arithmetic, and so with all threads.
Json Evaluator::engine_request(const char* kind, const BuildSpec& spec) const {
    return {{"request", kind},
            {"model", workload_->model},
            {"options", keys_for_file(spec)},
            {"inputs", workload_->input_files},
            {"data", workload_->calibration_data}};
}

BuildSpec Evaluator::build_of(const Picks& picks) const {
    BuildSpec build = base_;
    build.add_rules(recipe_of(groups_, picks, sources_));
    return build;
}

Probe Evaluator::start_file(const BuildSpec& build) {
    std::error_code ignored;
    fs::remove(last_file_, ignored);
    last_file_ = conversions_.convert(build).path;
    return {request_->recording, *workload_, from_file(build, last_file_), {}, *cancel_};
}

Probe Evaluator::start_as_saved(const Picks& picks) {
    for (size_t group = 0; group < picks.size() && !request_->save.empty(); ++group) {
        if (picks[group] >= 0 && groups_[group].convolution) {
            return start_file(build_of(picks));
        }
    }
    return start(picks);
}

Probe Evaluator::start(const Picks& picks) {
    const BuildSpec build = build_of(picks);
    if (needs_conversion(build)) {
        return start_file(build);
    }
    return {request_->recording, *workload_, workload_->to_run(build),
            build.needs_calibration() ? calibration() : Json(), *cancel_};
}

const Json& Evaluator::calibration() {
    if (calibration_.is_null()) {
        BuildSpec every_layer = base_;
        every_layer.options.insert_or_assign("quant", "shifted");
        every_layer.options.insert_or_assign("smooth", "1");
        calibration_ = engine_.ask(engine_request("calibrate", every_layer)).at("calibration");
    }
    return calibration_;
}

void Evaluator::add_errors(const TestSet& set, size_t batch, const Json& outputs,
                           std::vector<SampleError>& errors) const {
    std::ranges::move(sample_errors(set.batches[batch], tensors_in(set.originals[batch]),
                                    tensors_in(outputs), request_->budget),
                      std::back_inserter(errors));
}

std::vector<SampleError> Evaluator::no_errors(const TestSet& set) const {
    std::vector<SampleError> errors;
    for (size_t batch = 0; batch < set.batches.size(); ++batch) {
        add_errors(set, batch, set.originals[batch], errors);
    }
    return errors;
}

TestSet Evaluator::on_runtime(std::vector<Batch> batches) {
    TestSet set{std::move(batches)};
    const fs::path folder = new_folder(workload_->folder);
    for (const Batch& batch : set.batches) {
        const fs::path own = folder / std::to_string(set.originals.size());
        fs::create_directory(own);
        set.originals.push_back(original_.outputs(batch.inputs, own));
    }
    return set;
}

std::vector<SampleError> Evaluator::errors(Probe& mix, const TestSet& set) const {
    std::vector<SampleError> errors;
    for (size_t batch = 0; batch < set.batches.size(); ++batch) {
        const TemporaryFolder folder;
        add_errors(set, batch, mix.outputs(set.batches[batch].inputs, folder.path()), errors);
    }
    return errors;
}

std::vector<Json> Evaluator::evaluate(const Picks& picks, const std::vector<Batch>& batches,
                                      const fs::path& folder) {
    const BuildSpec build = build_of(picks);
    Json request = engine_request("evaluate", build);
    if (engine::parse_options(keys_for_file(build)).anywhere(engine::needs_calibration) &&
        !std::exchange(engine_has_ranges_, true)) {
        request["calibration"] = calibration();
    }
    request["folder"] = folder.string();
    for (const Batch& batch : batches) {
        request["batches"].push_back(batch.inputs);
    }
    return engine_.ask(request).at("outputs");
}

TestSet Evaluator::on_engine(std::vector<Batch> batches) {
    // Batches of one shape in a row share a plan.
    std::ranges::stable_sort(batches, {},
                             [](const Batch& batch) { return batch.inputs.at(0).at("shape"); });
    TestSet set{std::move(batches)};
    set.originals = evaluate(Picks(groups_.size(), -1), set.batches, new_folder(workload_->folder));
    return set;
}

std::vector<SampleError> Evaluator::errors(const Picks& picks, const TestSet& set) {
    const TemporaryFolder folder;
    const std::vector<Json> outputs = evaluate(picks, set.batches, folder.path());
    std::vector<SampleError> errors;
    for (size_t batch = 0; batch < outputs.size(); ++batch) {
        add_errors(set, batch, outputs[batch], errors);
    }
    return errors;
}

}  // namespace opscope::profiler

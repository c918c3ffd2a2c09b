#include "profiler/recording/rehearsal.h"

#include <algorithm>

#include "common/clock.h"
#include "engine/formats/npy.h"
#include "profiler/analysis/modules_exported.h"
#include "profiler/statistics/timings.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

constexpr double kNsPerSecond = 1e9;

std::optional<double> number_at(const Json& object, const char* key) {
    const Json found = object.value(key, Json());
    return found.is_null() ? std::nullopt : std::optional(found.get<double>());
}

}  // namespace

void Rehearsal::run(bool saves_tensors, KernelChoices& choices) {
    BuildRunner& own = *runner_;
    const bool quantized = own.spec().is_quantized();
    if (own.spec().needs_calibration()) {
        own.calibrate();
    }
    const bool audits = quantized && !own.is_latency_only() && !generates(own.build());
    choices.hand_to(own);
    const int64_t start = now_ns();
    own.begin_trial(0, /*keep_weights=*/audits);
    costs_.startup_seconds = static_cast<double>(now_ns() - start) / kNsPerSecond;
    if (choices.settle(own)) {
        own.begin_trial(0, /*keep_weights=*/audits);
    }
    constexpr int64_t kSteadyRunNs = 20'000'000;
    int64_t run_ns = own.run(1).front();
    run_ns = run_ns > kSteadyRunNs ? run_ns : std::min(run_ns, own.run(1).front());
    costs_.run_seconds = static_cast<double>(run_ns) / kNsPerSecond;
    describe();
    if (own.worker().profiles_separately() && !own.is_latency_only()) {
        costs_.profiling_seconds = costs_.startup_seconds;
    }
    if (!own.is_latency_only()) {
        results_ = save_results(audits || saves_tensors);
    }
    read_figures();
    if (const int64_t resolution = own.worker().resolution_ns(); resolution > 0) {
        own.build().figures["resolution_ns"] = static_cast<double>(resolution);
    }
    if (audits) {
        BuildRunner in_float = own.without_quantization();
        Rehearsal reference(in_float, *nodes_);
        in_float.start_instance();
        in_float.begin_trial(0);
        reference.set_against(reference.save_results(!results_.tensors.empty()),
                              storage::kFloatReference, *this);
        rank_layers(in_float.worker());
    }
}

// It takes a run for each layer, and says little of generated inputs.
void Rehearsal::rank_layers(Worker& helper) {
    constexpr double kShareOfTime = 0.2;
    std::vector<storage::Operator*> layers;
    Json request = runner_->load();
    for (storage::Operator& op : runner_->build().operators) {
        if (!op.conversion && std::ranges::count(op.keys, "quant") > 0) {
            layers.push_back(&op);
            request["layers"].push_back(op.nodes);
        }
    }
    const Workload& workload = runner_->workload();
    const double seconds = kShareOfTime * workload.experiment->seconds;
    if (workload.header.generated || layers.empty() || !helper.offers("sensitivities") ||
        runner_->spec().uses_gpu() ||
        costs_.run_seconds * static_cast<double>(layers.size()) > seconds) {
        return;
    }
    request.update({{"request", "sensitivities"}, {"seconds", seconds}});
    const Json figures = helper.ask(request).at("sqnr_db");
    for (size_t i = 0; i < std::min(figures.size(), layers.size()); ++i) {
        if (!figures[i].is_null()) {
            layers[i]->figures["alone_db"] = figures[i];
        }
    }
}

void Rehearsal::describe() {
    storage::Build& build = runner_->build();
    Json request{{"request", "describe"}};
    if (runner_->is_latency_only()) {
        request["operators"] = false;
    } else if (runner_->worker().needs_nodes()) {
        Json& nodes = (*nodes_)[runner_->model()];
        nodes = nodes.is_null() ? runner_->source_nodes() : nodes;
        request["nodes"] = nodes;
        build.nodes = generates(build) ? Json::array() : nodes;
    }
    const Json reply = runner_->worker().ask(request);
    for (const auto& [key, value] : reply.value("options", storage::Properties{})) {
        build.options[key] = value;
    }
    build.versions = runner_->worker().versions();
    build.versions.merge(reply.value("versions", storage::Properties{}));
    warnings_ = reply.value("warnings", std::vector<std::string>{});
    // No trial checks the libraries again, which would add to its load time and its memory.
    if (reply.contains("checked_kernels")) {
        runner_->add_to_load("checked_kernels", reply["checked_kernels"]);
        costs_.startup_seconds =
            std::max(costs_.startup_seconds - reply.value("checking_ns", 0.0) / kNsPerSecond, 0.0);
    }
    constexpr double kNegligible = 0.001;
    if (const auto cost = number_at(reply, "profiling_ns");
        cost && *cost / kNsPerSecond <= kNegligible * costs_.run_seconds) {
        build.figures[kCountedFigure] = 1;
    }
    build.nodes = reply.value("nodes", build.nodes);
    if (runner_->is_latency_only()) {
        return;
    }
    add_exported_modules(build.nodes, runner_->model());
    std::vector<storage::Operator> operators = reply.value("operators", build.operators);
    for (const storage::Operator& op : operators) {
        for (const int node : op.nodes) {
            expect_of_worker(node >= 0 && node < std::ssize(build.nodes),
                             "an operator names an unknown node");
        }
        expect_of_worker(op.forward >= -1 && op.forward < &op - operators.data(),
                         "a backward operator has no forward one before it");
    }
    costs_.operators = operators.size();
    build.operators = std::move(operators);
}

void Rehearsal::read_figures() {
    if (!runner_->worker().offers("figures")) {
        return;
    }
    storage::Build& build = runner_->build();
    const Json reply = runner_->worker().ask({{"request", "figures"}});
    build.figures.merge(reply.value("build", storage::Figures{}));
    const auto figures = reply.value("operators", std::vector<storage::Figures>{});
    for (size_t i = 0; i < std::min(figures.size(), build.operators.size()); ++i) {
        build.operators[i].figures = figures[i];
    }
    std::ranges::copy(reply.value("warnings", std::vector<std::string>{}),
                      std::back_inserter(warnings_));
}

std::vector<SavedOutput> Rehearsal::save_outputs(const fs::path& folder) {
    const Json reply = runner_->worker().ask({{"request", "outputs"}, {"folder", folder.string()}});
    std::vector<SavedOutput> outputs;
    for (const Json& file : reply.at("outputs")) {
        outputs.push_back({file.at("name"), file.at("path").get<std::string>()});
    }
    return outputs;
}

Rehearsal::Results Rehearsal::save_results(bool of_operators) {
    Results results{save_outputs(new_folder(scratch_.path()))};
    if (of_operators && runner_->worker().offers("tensors")) {
        constexpr uintmax_t kMostBytes = uintmax_t{2} << 30;
        const Json reply = runner_->worker().ask(
            {{"request", "tensors"},
             {"folder", new_folder(scratch_.path()).string()},
             {"most_bytes", std::min(kMostBytes, fs::space(scratch_.path()).available / 4)}});
        results.tensors = reply.at("tensors");
        std::ranges::copy(reply.value("warnings", std::vector<std::string>{}),
                          std::back_inserter(warnings_));
        for (const Json& tensor : results.tensors) {
            const size_t operators = runner_->build().operators.size();
            expect_of_worker(operators == 0 || tensor.at("op").get<size_t>() < operators,
                             "a tensor names an unknown operator");
        }
    }
    return results;
}

void Rehearsal::set_against(const Results& reference, const std::string& name, Rehearsal& judged) {
    storage::Build& build = judged.runner_->build();
    build.errors[name] = compare_outputs(reference.outputs, judged.results_.outputs);
    if (reference.tensors.empty() || judged.results_.tensors.empty() ||
        !runner_->worker().offers("replay")) {
        return;
    }
    const Json reply = runner_->worker().ask(
        {{"request", "replay"}, {"own", reference.tensors}, {"other", judged.results_.tensors}});
    std::vector<storage::TensorError> errors;
    for (const Json& entry : reply.at("errors")) {
        errors.push_back({entry.at("op"),
                          {entry.at("name"), number_at(entry, "sqnr_db"),
                           number_at(entry, "cosine"), number_at(entry, "max_abs")},
                          number_at(entry, "added_db"),
                          number_at(entry, "inherited_db")});
        expect_of_worker(errors.back().op >= 0 && errors.back().op < std::ssize(build.operators),
                         "an error names an unknown operator");
    }
    std::ranges::stable_sort(errors, {}, &storage::TensorError::op);
    build.tensor_errors[name] = std::move(errors);
}

void Rehearsal::judge(Rehearsal& other) {
    set_against(results_, runner_->build().name, other);
}

void Rehearsal::score(const std::function<void(int64_t)>& on_progress) {
    const Workload& workload = runner_->workload();
    runner_->start_instance();
    runner_->begin_trial(0, /*keep_weights=*/true);
    Scores scores;
    int64_t done = 0;
    for (const Json& batch : workload.labelled_batches) {
        on_progress(done);
        runner_->feed(batch.at("inputs"));
        runner_->run(1);
        const TemporaryFolder folder;
        std::vector<engine::Tensor> outputs;
        for (const SavedOutput& output : save_outputs(folder.path())) {
            outputs.push_back(engine::read_npy(output.path));
        }
        workload.labels->score(outputs, batch.at("samples"), scores);
        done += batch.at("samples").get<int64_t>();
    }
    runner_->instances().end();
    runner_->build().scores = std::move(scores);
}

}  // namespace opscope::profiler

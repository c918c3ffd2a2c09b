#include "profiler/recording/generation_case.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/formats/language_files.h"
#include "engine/generation/language_model.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/request/passages.h"
#include "profiler/request/runtimes.h"
#include "profiler/statistics/text_scores.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

Json passage_json(const Passage& passage) {
    return {{"tokens", passage.tokens ? Json(*passage.tokens) : Json()},
            {"next_tokens", passage.next_tokens},
            {"ids", passage.ids},
            {"next_ids", passage.next_ids}};
}

const Json* input_named(const Json& files, std::string_view name) {
    const auto& list = files.get_ref<const Json::array_t&>();
    const auto found = std::ranges::find(
        list, name, [](const Json& file) { return file.at("name").get<std::string>(); });
    return found == list.end() ? nullptr : &*found;
}

// The model's files by their roles.
storage::Properties roles_of(const std::string& model) {
    if (!is_path(model)) {
        return {};
    }
    const engine::LanguageFiles files = engine::find_language_files(model);
    storage::Properties roles{{"decoder", files.decoder},
                              {"first_decoder", files.first_decoder},
                              {"encoder", files.encoder}};
    std::erase_if(roles, [](const auto& role) { return role.second.empty(); });
    return roles;
}

Json generation_of(const BuildRunner& runner, int64_t new_tokens, bool at_once) {
    Json generation{
        {"new_tokens", new_tokens}, {"at_once", at_once}, {"files", roles_of(runner.model())}};
    if (const auto width = is_path(runner.model())
                               ? engine::find_language_files(runner.model()).head_width
                               : std::nullopt) {
        generation["head_width"] = *width;
    }
    return generation;
}

// Each build has an instance that takes one passage after another.
class PassageScorer {
public:
    explicit PassageScorer(CaseBuilds& builds) : builds_(&builds) {}

    /// False if the builds' logits cannot be set against each other.
    bool score(const Json& passage, bool is_first) {
        const Json& inputs = passage.at("inputs");
        const engine::Tensor next = load_tensor(*input_named(inputs, engine::kNextIds));
        std::vector<BuildRunner>& runners = builds_->runners();
        std::vector<engine::Tensor> logits(runners.size());
        std::vector<PassageLogits> sound;
        for (size_t i = 0; i < runners.size(); ++i) {
            builds_->attempt(runners[i], [&](BuildRunner& runner) {
                logits[i] = logits_of(runner, inputs, next.shape(), is_first);
                sound.push_back({logits[i].span<const float>(), i, &runner.build().scores});
            });
        }
        if (sound.empty() || std::ranges::any_of(sound, [&](const PassageLogits& own) {
                return own.values.size() != sound.front().values.size();
            })) {
            return sound.empty();
        }
        const auto vocabulary = logits[sound.front().position].shape().back();
        const std::vector<int64_t> tokens =
            passage.at("is_text") ? next.to_integers() : std::vector<int64_t>{};
        require(tokens.empty() || std::ranges::max(tokens) < vocabulary,
                "the tokenizer has more tokens than the model's {}; give the model's own",
                vocabulary);
        score_passage(sound, vocabulary, tokens);
        return true;
    }

    void finish() {
        for (BuildRunner& runner : builds_->runners()) {
            builds_->attempt(runner, [](BuildRunner& own) { own.instances().end(); });
            runner.add_to_load("inputs", builds_->workload().input_files);
            make_generating(runner);
        }
    }

private:
    static engine::Tensor logits_of(BuildRunner& runner, const Json& inputs,
                                    const engine::Shape& shape, bool is_first) {
        if (is_first) {
            runner.add_to_load("inputs", inputs);
            runner.add_to_load("generation", generation_of(runner, shape[1], /*at_once=*/true));
            runner.start_instance();
            runner.begin_trial(0);
        } else {
            runner.feed(inputs);
            runner.run(1);
        }
        const TemporaryFolder folder;
        const Json reply =
            runner.worker().ask({{"request", "outputs"}, {"folder", folder.path().string()}});
        const engine::Tensor logits = load_tensor(reply.at("outputs").at(0));
        expect_of_worker(logits.type().rank() == 3 && logits.type().count() > 0 &&
                             std::equal(shape.begin(), shape.end(), logits.shape().begin()),
                         "it needs logits for each token of a passage");
        return engine::cast(logits, engine::DType::F32);
    }

    CaseBuilds* builds_;
};

}  // namespace

Workload prepare_generation(const RecordRequest& request, const Experiment& experiment,
                            const std::string& model, const Dims& dims, const fs::path& scratch,
                            const std::atomic<bool>& cancel) {
    Workload workload{.experiment = &experiment, .folder = new_folder(scratch)};
    const PromptSizes sizes = prompt_sizes(dims);
    const bool has_text = !experiment.generation.prompt_file.empty();
    const TokenizedText text =
        has_text ? read_prompt_file(experiment, model, sizes, cancel) : TokenizedText{};
    const Passage timed = timed_passage(text, sizes.tokens, experiment.generation.new_tokens);
    Json passages = Json::array();
    const bool scores = !request.latency_only && (has_text || experiment.builds.size() > 1);
    if (scores && has_text && !share_a_tokenizer(experiment, model, cancel)) {
        workload.warnings.emplace_back("the builds' tokenizers differ, so they are not scored");
    } else if (scores) {
        std::ranges::transform(scored_passages(text, timed), std::back_inserter(passages),
                               passage_json);
        if (passages.empty()) {
            workload.warnings.emplace_back("the text is too short to score the builds on");
        }
    }
    std::set<std::string> other_models;
    for (const BuildSpec& build : experiment.builds) {
        other_models.insert(build.model.empty() ? model : build.model);
    }
    other_models.erase(model);
    const Json reply =
        Worker({request.program.string(), "worker"}, {}, cancel)
            .ask({{"request", "prompt"},
                  {"model", model},
                  {"other_models", other_models},
                  {"data", experiment.data},
                  {"seed", request.seed},
                  {"batch", sizes.batch ? Json(*sizes.batch) : Json()},
                  {"prompt", passage_json(timed)},
                  {"passages", passages},
                  {"writes_model",
                   !is_path(model) && std::ranges::any_of(experiment.builds, needs_onnx_file)},
                  {"folder", workload.folder.string()}});
    workload.model = reply.value("model", model);
    workload.input_files = reply.at("inputs");
    workload.labelled_batches = Json::array();
    // A decoder that follows an encoder does not continue its text, so that has no perplexity.
    for (const Json& inputs : reply.at("passages")) {
        workload.labelled_batches.push_back(
            {{"inputs", inputs}, {"is_text", has_text && !reply.at("has_encoder")}});
    }
    std::vector<std::string> hashes;
    for (const Json& file : workload.input_files) {
        hashes.push_back(content_hash(file.at("path").get<std::string>()));
    }
    workload.header = {.model = public_name(model),
                       .inputs = workload.input_files,
                       .inputs_hash = join(hashes, " "),
                       .label = experiment.label,
                       .generated = reply.at("generated")};
    return workload;
}

void make_generating(BuildRunner& runner) {
    const Workload& workload = runner.workload();
    const int64_t new_tokens = workload.experiment->generation.new_tokens;
    runner.add_to_load("generation", generation_of(runner, new_tokens, /*at_once=*/false));
    const Json* ids = input_named(workload.input_files, engine::kPromptIds);
    const Json& shape =
        (ids != nullptr ? ids : input_named(workload.input_files, engine::kDecoderIds))
            ->at("shape");
    storage::Figures& figures = runner.build().figures;
    figures[kBatchFigure] = shape.at(0);
    figures[kPromptFigure] = shape.at(1);
    if (const Json* own = input_named(workload.input_files, engine::kDecoderIds)) {
        figures[kDecoderPromptFigure] = own->at("shape").at(1);
    }
    figures[kNewTokensFigure] = static_cast<double>(new_tokens);
    if (!workload.experiment->generation.prompt_file.empty()) {
        figures[kHasTextFigure] = 1;
    }
}

void prepare_to_generate(BuildRunner& runner, const RecordingState& state,
                         std::map<std::string, Json>& nodes) {
    require(runner.worker().offers("generation"),
            "its worker does not offer generation; drop --generate, or that build");
    if (!runner.worker().needs_nodes() || runner.is_latency_only() ||
        nodes.contains(runner.model())) {
        return;
    }
    Worker worker({state.request->program.string(), "worker"}, {}, *state.cancel);
    for (const auto& [role, path] : roles_of(runner.model())) {
        nodes[runner.model()][role] =
            worker.ask({{"request", "nodes"}, {"model", path}}).at("nodes");
    }
}

std::vector<std::string> score_passages(CaseBuilds& builds,
                                        const std::function<void(const std::string&)>& on_stage) {
    const Json& passages = builds.workload().labelled_batches;
    PassageScorer scorer(builds);
    std::vector<std::string> warnings;
    for (size_t i = 0; i < passages.size() && warnings.empty(); ++i) {
        on_stage(fmt::format("scoring passage {} of {}", i + 1, passages.size()));
        if (!scorer.score(passages[i], i == 0)) {
            warnings.emplace_back("the builds' vocabularies differ, so they are not scored");
        }
    }
    scorer.finish();
    return warnings;
}

}  // namespace opscope::profiler

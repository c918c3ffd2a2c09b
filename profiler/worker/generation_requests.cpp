#include "profiler/worker/generation_requests.h"

#include <numeric>

#include "common/clock.h"
#include "engine/core/processors.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/formats/onnx.h"
#include "engine/generation/generator.h"
#include "engine/generation/prompts.h"
#include "engine/load_model.h"
#include "engine/runtime/event_log.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/seeding.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/statistics/tokens.h"
#include "profiler/worker/model_requests.h"
#include "profiler/worker/plan_requests.h"

namespace opscope::profiler {
namespace {

engine::Tensors prompt_in(const Json& files) {
    engine::Tensors tensors;
    for (const Json& file : files) {
        tensors.push_back({file.at("name"), load_tensor(file)});
    }
    return tensors;
}

// `wanted` has the counts of `tokens` and `next_tokens`, and perhaps a text's `ids` and `next_ids`.
engine::Prompt prompt_for(const engine::LanguageModel& model, const Json& wanted,
                          engine::Tensors given, std::optional<int64_t> batch, uint64_t seed) {
    for (const auto& [key, name] :
         {std::pair("ids", engine::kPromptIds), {"next_ids", engine::kNextIds}}) {
        const auto row = wanted.value(key, engine::Shape{});
        if (row.empty()) {
            continue;
        }
        require(engine::find_tensor(given, name) == nullptr,
                "--data and --prompt-file both give the prompt; drop one");
        batch = given.empty() ? batch.value_or(1) : engine::batch_size(given);
        engine::Shape rows;
        for (int64_t item = 0; item < *batch; ++item) {
            rows.insert(rows.end(), row.begin(), row.end());
        }
        given.push_back({name, engine::Tensor::integers({*batch, std::ssize(row)}, rows)});
    }
    const Json tokens = wanted.value("tokens", Json());
    return make_prompt(model, {std::move(given), batch,
                               tokens.is_null() ? std::nullopt : std::optional<int64_t>(tokens),
                               wanted.at("next_tokens"), seed});
}

// The smallest vocabulary of the other builds' models, if it is smaller than this model's.
std::optional<int64_t> smaller_vocabulary(const engine::LanguageModel& model, const Json& others) {
    const auto vocabulary_of = [](const engine::Graph& decoder) {
        return engine::table_rows(decoder, engine::token_input(decoder));
    };
    std::optional<int64_t> least;
    for (const Json& other : others) {
        try {
            const int64_t rows =
                vocabulary_of(engine::load_language_model(other, /*for_others=*/true).decoder);
            if (rows > 0 && rows < least.value_or(vocabulary_of(model.decoder))) {
                least = rows;
            }
        } catch (const InputError&) {
            continue;  // its own build tells why, or has a worker that can read it
        }
    }
    return least;
}

// Every build is fed the same tokens, so each must have them.
engine::Tensors within(engine::Tensors prompt, std::optional<int64_t> vocabulary) {
    for (engine::NamedTensor& entry : prompt) {
        if (vocabulary && entry.tensor.type().dtype == engine::DType::I64) {
            std::vector<int64_t> ids = entry.tensor.to_integers();
            std::ranges::for_each(ids, [&](int64_t& id) { id %= *vocabulary; });
            entry.tensor = engine::Tensor::integers(entry.tensor.shape(), ids);
        }
    }
    return prompt;
}

Json answer_prompt(const Json& request) {
    const std::string name = request.at("model");
    const fs::path folder = request.at("folder").get<std::string>();
    const std::string data = request.at("data");
    const uint64_t seed = request.at("seed");
    const engine::LanguageModel model = engine::load_language_model(name, /*for_others=*/true);
    const engine::Tensors given = data.empty() ? engine::Tensors{} : engine::read_data({}, data);
    const Json& batch = request.at("batch");
    const engine::Prompt prompt =
        prompt_for(model, request.at("prompt"), given,
                   batch.is_null() ? std::nullopt : std::optional<int64_t>(batch), seed);
    const std::optional<int64_t> vocabulary = smaller_vocabulary(model, request.at("other_models"));
    Json reply{{"inputs", save_tensors(within(prompt.tensors, vocabulary), folder)},
               {"generated", prompt.generated},
               {"has_encoder", model.encoder.has_value()},
               {"passages", Json::array()}};
    // A passage keeps the sound or the image that the user gave, and has tokens of its own.
    engine::Tensors shared = given;
    std::erase_if(shared, [](const auto& entry) { return !is_float(entry.tensor.type().dtype); });
    for (const Json& passage : request.at("passages")) {
        const size_t number = reply["passages"].size() + 1;
        const engine::Prompt own = prompt_for(model, passage, shared, {}, seed + 8 * number);
        reply["passages"].push_back(
            save_tensors(within(own.tensors, vocabulary), folder, fmt::format("{}-", number)));
    }
    if (request.value("writes_model", false)) {
        reply["model"] = (folder / "model.onnx").string();
        write_temporary_file(folder / "model.onnx",
                             engine::encode_onnx(engine::settled(model.decoder), name));
    }
    return reply;
}

// Each operator has one event, with its time in all tokens, and a phase's lie end to end.
std::vector<int64_t> events_of(const engine::Generator& generator, const engine::Generated& run) {
    const auto ticks = static_cast<double>(std::reduce(run.ticks.begin(), run.ticks.end()));
    const auto all_ns = static_cast<double>(std::reduce(run.token_ns.begin(), run.token_ns.end()));
    std::vector<int64_t> events;
    int64_t start = 0;
    for (const bool decoding : {false, true}) {
        for (const size_t step : generator.steps_of(decoding)) {
            const auto ns = static_cast<int64_t>(static_cast<double>(run.ticks[step]) /
                                                 std::max(ticks, 1.0) * all_ns);
            events.insert(events.end(), {static_cast<int64_t>(step), start, ns});
            start += ns;
        }
    }
    return events;
}

}  // namespace

std::optional<Json> GenerationServer::answer(const Json& request) {
    const std::string kind = request.at("request");
    if (kind == "prompt") {
        return answer_prompt(request);
    }
    if (kind == "load") {
        generator_.reset();
        return request.contains("generation") ? std::optional(load(request)) : std::nullopt;
    }
    if (!generator_) {
        return std::nullopt;
    }
    if (kind == "feed") {
        generator_->feed(prompt_in(request.at("inputs")));
        return Json::object();
    }
    if (kind == "tensors" || kind == "replay") {
        generator_->rewind();
        return (kind == "tensors" ? answer_tensors : answer_replay)(generator_->session().plan(),
                                                                    request);
    }
    if (kind == "run" || kind == "outputs") {
        return kind == "run" ? run(request) : outputs(request);
    }
    if (kind == "describe" || kind == "figures") {
        return kind == "describe" ? describe() : figures();
    }
    return std::nullopt;
}

Json GenerationServer::load(const Json& request) {
    const Json& generation = request.at("generation");
    if (request.contains("checked_kernels")) {
        request["checked_kernels"].get_to(engine::kernel_verdicts().is_right);
    }
    at_once_ = generation.value("at_once", false);
    has_run_ = false;
    token_ns_.clear();
    const int64_t start = now_ns();
    engine::LanguageModel model = engine::load_language_model(request.at("model"));
    const int64_t read = now_ns();
    generator_ = std::make_shared<engine::Generator>(std::move(model), options_of(request),
                                                     prompt_in(request.at("inputs")),
                                                     generation.at("new_tokens"), at_once_);
    const int64_t end = now_ns();
    return {{"load_ns", end - start}, {"prepare_ns", end - read}};
}

Json GenerationServer::run(const Json& request) {
    if (request.contains("cpu")) {
        engine::pin_this_thread(std::array{request["cpu"].get<int>()});
    }
    const bool profiled = request.value("profile", false);
    Json reply{{"latency_ns", Json::array()}};
    for (size_t i = 0; i < request.at("count").get<size_t>(); ++i) {
        engine::Generated made;
        made.ticks.resize(profiled ? generator_->session().plan().steps().size() : 0);
        const int64_t start = now_ns();
        if (at_once_) {
            generator_->session().plan().run();
        } else {
            generator_->generate(made, has_run_ ? INT64_MAX : kFirstRunTokens);
        }
        reply["latency_ns"].push_back(now_ns() - start);
        if (profiled) {
            reply["events"].push_back(events_of(*generator_, made));
        }
        if (std::exchange(has_run_, true) && !at_once_) {
            token_ns_.push_back(std::move(made.token_ns));
        }
    }
    if (request.contains("cpu")) {
        engine::pin_this_thread(engine::allowed_cpus());
    }
    return reply;
}

Json GenerationServer::describe() const {
    Json reply = answer_describe(generator_->session());
    for (Json& op : reply["operators"]) {
        const bool decodes = generator_->is_decoding_source(op["nodes"][0]);
        op["phase"] = decodes ? kDecodePhase : kPrefillPhase;
        for (const char* amount : {"flops", "bytes"}) {
            op[amount] =
                op[amount].get<double>() * static_cast<double>(generator_->turns_of(decodes));
        }
    }
    // A node is in both phases, and its name must tell them apart for two models' to meet.
    for (int id = 0; id < std::ssize(reply["nodes"]); ++id) {
        if (auto& name = reply["nodes"][id]["name"].get_ref<std::string&>();
            !name.empty() && generator_->is_decoding_source(id)) {
            name += engine::kDecodeSuffix;
        }
    }
    const auto events = [&](bool decoding) {
        return generator_->turns_of(decoding) * generator_->steps_of(decoding).size();
    };
    reply["profiling_ns"] = engine::logging_cost_ns(events(false) + events(true));
    return reply;
}

Json GenerationServer::figures() const {
    return {{"build", {{kCacheFigure, generator_->cache_bytes()}}}};
}

Json GenerationServer::outputs(const Json& request) const {
    const std::string folder = request.at("folder");
    return {{"outputs", save_tensors({{"logits", generator_->last_logits()}}, folder)}};
}

storage::Figures GenerationServer::token_figures() const {
    return figures_of_tokens(token_ns_);
}

}  // namespace opscope::profiler

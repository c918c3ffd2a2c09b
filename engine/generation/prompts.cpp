#include "engine/generation/prompts.h"

#include <algorithm>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/seeding.h"

namespace opscope::engine {
namespace {

class PromptMaker {
public:
    PromptMaker(const LanguageModel& model, const PromptRequest& request)
        : model_(&model), request_(&request) {
        const bool from_tokens = starts_from_tokens(model);
        for (const NamedTensor& entry : request.given) {
            std::string name = entry.name;
            if (name.empty() && !from_tokens && is_float(entry.tensor.type().dtype)) {
                name = model.encoder->values[model.encoder->inputs.at(0).value].name;
            } else if (name.empty() || name == kPromptIds) {
                name = from_tokens ? kPromptIds : kDecoderIds;
            }
            require(entry.tensor.exists(), "'{}' is not a tensor", name);
            given_[name] = entry.tensor;
            batch_ = entry.tensor.type().rank() > 1 ? entry.tensor.shape()[0] : batch_;
        }
        require(given_.empty() || request.batch.value_or(batch_) == batch_,
                "the data has a batch of {}; drop --dim batch", batch_);
        batch_ = request.batch.value_or(batch_);
    }

    Prompt make() {
        const int64_t tokens = request_->tokens.value_or(kUsualPromptTokens);
        require(batch_ > 0 && tokens > 0, "a prompt needs at least one token");
        if (!model_->encoder) {
            add_ids(kPromptIds, model_->decoder, tokens, request_->tokens.has_value());
        } else {
            add_encoder_inputs(tokens);
            add_decoder_start();
        }
        if (request_->next_tokens > 0) {
            add_ids(kNextIds, model_->decoder, request_->next_tokens, true);
        }
        for (const auto& [name, tensor] : given_) {
            require(name == "attention_mask" || name == "position_ids",
                    "the data has '{}', which generation does not take; it takes {}", name,
                    join(names(), ", "));
            require(name != "attention_mask" || std::ranges::count(tensor.to_doubles(), 0.0) == 0,
                    "the data's attention_mask hides padding; give prompts of one length");
            require(name != "position_ids" || tensor.type().count() == 0 ||
                        tensor.to_doubles().front() == 0,
                    "the data's position_ids do not start at 0, as generation's do; drop them");
        }
        return std::move(prompt_);
    }

private:
    [[nodiscard]] std::vector<std::string> names() const {
        std::vector<std::string> all;
        std::ranges::transform(prompt_.tensors, std::back_inserter(all), &NamedTensor::name);
        return all;
    }

    Tensor take(const std::string& name) {
        auto entry = given_.extract(name);
        return entry ? entry.mapped() : Tensor();
    }

    void add_ids(const std::string& name, const Graph& reader, int64_t tokens, bool is_asked) {
        Tensor ids = take(name);
        if (!ids.exists()) {
            prompt_.generated = prompt_.generated || name != kNextIds;
            ids = seeded_value(reader, token_input(reader), {batch_, tokens},
                               request_->seed + prompt_.tensors.size())
                      .tensor;
        }
        ids = ids.type().rank() == 1 ? ids.reshaped({1, ids.type().count()}) : ids;
        require(is_integer(ids.type().dtype) && ids.type().rank() == 2 &&
                    ids.shape()[0] == batch_ && ids.shape()[1] > 0,
                "'{}' is {}, and must be integers of (batch, tokens) with a batch of {}", name,
                ids.type().text(), batch_);
        require(!is_asked || ids.shape()[1] == tokens, "'{}' has {} tokens, and {} were asked for",
                name, ids.shape()[1], tokens);
        require(std::ranges::min(ids.to_integers()) >= 0, "'{}' has a negative token", name);
        prompt_.tensors.push_back({name, cast(ids, DType::I64)});
    }

    void add_encoder_inputs(int64_t tokens) {
        const Graph& encoder = *model_->encoder;
        if (starts_from_tokens(*model_)) {
            return add_ids(kPromptIds, encoder, tokens, request_->tokens.has_value());
        }
        Tensors own;
        for (const GraphInput& input : encoder.inputs) {
            if (const std::string& name = encoder.values[input.value].name; given_.contains(name)) {
                own.push_back({name, take(name)});
            }
        }
        prompt_.generated = own.empty();
        prompt_.tensors =
            own.empty()
                ? make_inputs(encoder, {.dims = {{"batch", batch_}}, .seed = request_->seed})
                      .tensors
                : bind_inputs(encoder, own);
    }

    void add_decoder_start() {
        const bool is_asked = !starts_from_tokens(*model_) && request_->tokens;
        if (!given_.contains(kDecoderIds) && !is_asked) {
            require(model_->start_token.has_value(),
                    "no config.json beside the model gives its decoder_start_token_id; copy that "
                    "file there, or give '{}' with --data",
                    kDecoderIds);
            given_[kDecoderIds] =
                Tensor::integers({batch_, 1}, Shape(batch_, *model_->start_token));
        }
        add_ids(kDecoderIds, model_->decoder, request_->tokens.value_or(1), is_asked);
    }

    const LanguageModel* model_;
    const PromptRequest* request_;
    std::map<std::string, Tensor> given_;
    int64_t batch_ = 1;
    Prompt prompt_;
};

}  // namespace

bool starts_from_tokens(const LanguageModel& model) {
    return !model.encoder || find_input(*model.encoder, kPromptIds) != nullptr;
}

Prompt make_prompt(const LanguageModel& model, const PromptRequest& request) {
    token_input(model.decoder);
    cache_ports(model.decoder);
    return PromptMaker(model, request).make();
}

}  // namespace opscope::engine

#include "engine/generation/generator.h"

#include <algorithm>

#include "common/clock.h"
#include "engine/core/parallel.h"
#include "engine/cpu/simd/few_bits.h"
#include "engine/runtime/event_log.h"

namespace opscope::engine {
namespace {

const Tensor& decoder_ids(const Tensors& prompt, bool has_encoder) {
    const Tensor* ids = find_tensor(prompt, has_encoder ? kDecoderIds : kPromptIds);
    require(ids != nullptr && ids->type().dtype == DType::I64 && ids->type().rank() == 2 &&
                ids->type().count() > 0,
            "the prompt needs at least one token in '{}'", has_encoder ? kDecoderIds : kPromptIds);
    return *ids;
}

Extents extents_of(const Tensors& prompt, bool has_encoder, int64_t new_tokens, bool at_once) {
    const Shape& shape = decoder_ids(prompt, has_encoder).shape();
    require(new_tokens > 0 && new_tokens < 1 << 24, "--generate {} is not valid", new_tokens);
    if (at_once) {
        return {shape[0], shape[1] + new_tokens - 1, 0, new_tokens, true};
    }
    return {shape[0], shape[1], new_tokens - 1};
}

void require_generating(const Options& options) {
    require(options.backend != BackendKind::Cuda, "backend=cuda cannot generate; drop that key");
    require(!options.eager, "mode=eager cannot generate, since it keeps no plan; drop that key");
    require(!options.anywhere(needs_calibration),
            "a build that is calibrated cannot generate; use quant=int4, int8-weights or dynamic");
}

}  // namespace

Generator::Generator(LanguageModel model, const Options& options, const Tensors& prompt,
                     int64_t new_tokens, bool at_once)
    : new_tokens_(new_tokens),
      at_once_(at_once),
      has_encoder_(model.encoder.has_value()),
      extents_(extents_of(prompt, has_encoder_, new_tokens, at_once)),
      session_(planned(std::move(model), options, prompt)) {
    const Plan& plan = session_.plan();
    const Graph& graph = plan.graph();
    require(session_.outcomes().empty(),
            "a shape or a branch depends on what the model computes, so no one plan serves every "
            "token");
    for (size_t step = 0; step < graph.nodes.size(); ++step) {
        if (plan.steps()[step].kernel.run) {
            phases_[is_decoding_source(graph.nodes[step].sources.front()) ? 1 : 0].push_back(step);
        }
    }
    for (int phase = 0; phase < (extents_.steps > 0 ? 2 : 1); ++phase) {
        logits_[phase] = plan.tensor(graph.outputs[phase].value);
        const TensorType& type = logits_[phase].type();
        require(type.dtype == DType::F32 && type.rank() == 3 && type.shape[0] == extents_.batch &&
                    type.shape[1] >= (phase == 0 ? extents_.kept_rows : 1) && type.shape[2] > 0 &&
                    type.shape[2] == vocabulary(),
                "its logits are {}, and not (batch, tokens, vocabulary)", type.text());
    }
    const Tensors inputs = plan_inputs(prompt);
    for (const GraphInput& input : graph.inputs) {
        const Value& value = graph.values[input.value];
        require(!value.shapes_plan,
                "a shape or a branch depends on the elements of '{}', so no one plan serves every "
                "token",
                value.name);
    }
    const auto fed = [&](const char* name) {
        const GraphInput* input = find_input(graph, name);
        return input == nullptr ? *find_tensor(inputs, name) : graph.values[input->value].fed;
    };
    pieces_ = find_input(graph, kPiecePast) == nullptr ? 1 : extents_.pieces();
    piece_tokens_ = fed(kPieceTokens);
    piece_past_ = fed(kPiecePast);
    tokens_ = fed(kStepTokens);
    past_ = fed(kStepPast);
    number_ = fed(kStepNumber);
    feed(prompt);
}

Tensors Generator::plan_inputs(const Tensors& prompt) const {
    const Tensor* next = find_tensor(prompt, kNextIds);
    require(next == nullptr ? !at_once_
                            : next->type() == TensorType{DType::I64, {extents_.batch, new_tokens_}},
            "'{}' must have {} tokens for each prompt", kNextIds, new_tokens_);
    Tensors inputs = prompt;
    for (NamedTensor& input : inputs) {
        if (at_once_ && input.name == (has_encoder_ ? kDecoderIds : kPromptIds)) {
            const Tensor whole({DType::I64, {extents_.batch, extents_.prompt}});
            const int64_t given = extents_.prompt - new_tokens_ + 1;
            require(input.tensor.shape() == Shape{extents_.batch, given},
                    "the prompt does not have the shapes that were planned");
            for (int64_t item = 0; item < extents_.batch; ++item) {
                int64_t* row = whole.data<int64_t>() + item * extents_.prompt;
                std::copy_n(input.tensor.data<int64_t>() + item * given, given, row);
                std::copy_n(next->data<int64_t>() + item * new_tokens_, new_tokens_ - 1,
                            row + given);
            }
            input.tensor = whole;
        }
    }
    // The costs of a piece and of a step are worked out for the middle one.
    const int64_t piece = extents_.piece();
    inputs.push_back(
        {kPieceTokens, Tensor::integers({extents_.batch, piece}, Shape(extents_.batch * piece))});
    inputs.push_back({kPiecePast, Tensor::list({(extents_.prompt - piece) / 2}).reshaped({})});
    const int64_t middle = extents_.steps / 2;
    inputs.push_back({kStepTokens, Tensor::integers({extents_.batch, 1}, Shape(extents_.batch))});
    inputs.push_back({kStepPast, Tensor::list({extents_.prompt + middle}).reshaped({})});
    inputs.push_back({kStepNumber, Tensor::list({middle}).reshaped({})});
    return inputs;
}

Session Generator::planned(LanguageModel model, const Options& options, const Tensors& prompt) {
    require_generating(options);
    configure_threads(options.threads, options.cpus);
    const Tensors inputs = plan_inputs(prompt);
    TwoPhases both = weave_phases(std::move(model), extents_, inputs);
    first_step_source_ = both.first_step_source;
    // The phases share what is derived from their weights, as the turns of a loop do.
    DerivedConstants derived;
    for (const Node& node : both.graph.nodes) {
        derived.mark_repeated(node.sources.front());
    }
    const Tensors ordered = inputs_by_name(both.graph, inputs);
    return {std::move(both.graph), options, ordered, {}, &derived};
}

void Generator::feed(const Tensors& prompt) {
    const Tensors inputs = inputs_by_name(session_.plan().graph(), plan_inputs(prompt));
    const Tensor& ids = decoder_ids(prompt, has_encoder_);
    require(session_.accepts(inputs) &&
                (pieces_ == 1 || ids.shape() == Shape{extents_.batch, extents_.prompt}),
            "the prompt does not have the shapes that were planned");
    session_.put(inputs);
    prompt_ids_ = ids;
    const Tensor* next = find_tensor(prompt, kNextIds);
    next_ids_ = next == nullptr ? Tensor() : *next;
}

void Generator::set_step(int64_t number) {
    *past_.data<int64_t>() = extents_.prompt + number;
    *number_.data<int64_t>() = number;
}

// Runs the prefill on all the pieces before that one.
void Generator::reach_last_piece(std::vector<uint64_t>& ticks) {
    const int64_t length = extents_.piece();
    for (int64_t piece = 0; pieces_ > 1 && piece < pieces_; ++piece) {
        const int64_t start = std::min(piece * length, extents_.prompt - length);
        *piece_past_.data<int64_t>() = start;
        for (int64_t item = 0; item < extents_.batch; ++item) {
            std::copy_n(prompt_ids_.data<int64_t>() + item * extents_.prompt + start, length,
                        piece_tokens_.data<int64_t>() + item * length);
        }
        if (piece + 1 < pieces_) {
            run_phase(/*decoding=*/false, ticks);
        }
    }
}

void Generator::rewind() {
    std::vector<uint64_t> untimed;
    reach_last_piece(untimed);
    set_step(0);
    for (int64_t item = 0; item < extents_.batch && next_ids_.exists(); ++item) {
        tokens_.data<int64_t>()[item] = next_ids_.data<int64_t>()[item * new_tokens_];
    }
}

void Generator::run_phase(bool decoding, std::vector<uint64_t>& ticks) {
    Plan& plan = session_.plan();
    uint64_t before = ticks.empty() ? 0 : read_ticks();
    for (const size_t step : steps_of(decoding)) {
        plan.run_step(step);
        if (!ticks.empty()) {
            const uint64_t now = read_ticks();
            ticks[step] += now - std::min(now, std::exchange(before, now));
        }
    }
}

void Generator::generate(Generated& result, int64_t most_tokens) {
    const int64_t count = std::min(new_tokens_, most_tokens);
    const int64_t size = vocabulary();
    result.tokens.resize(extents_.batch * new_tokens_);
    result.token_ns.resize(count);
    int64_t before = now_ns();
    reach_last_piece(result.ticks);
    for (int64_t token = 0; token < count; ++token) {
        set_step(std::max<int64_t>(token - 1, 0));
        run_phase(token > 0, result.ticks);
        const Tensor& logits = logits_[token > 0 ? 1 : 0];
        for (int64_t item = 0; item < extents_.batch; ++item) {
            const float* row = logits.data<float>() + ((item + 1) * logits.shape()[1] - 1) * size;
            const int64_t place = item * new_tokens_ + token;
            result.tokens[place] = simd::position_of_largest(row, size);
            tokens_.data<int64_t>()[item] =
                next_ids_.exists() ? next_ids_.data<int64_t>()[place] : result.tokens[place];
            if (result.logits.exists()) {
                std::copy_n(row, size, result.logits.data<float>() + place * size);
            }
        }
        const int64_t now = now_ns();
        result.token_ns[token] = now - std::exchange(before, now);
    }
}

Tensor Generator::last_logits() const {
    const Tensor& logits = logits_[extents_.steps > 0 ? 1 : 0];
    Tensor kept({DType::F32, {extents_.batch, extents_.kept_rows, vocabulary()}});
    const int64_t length = extents_.kept_rows * vocabulary();
    const int64_t stride = logits.shape()[1] * vocabulary();
    for (int64_t item = 0; item < extents_.batch; ++item) {
        std::copy_n(logits.data<float>() + (item + 1) * stride - length, length,
                    kept.data<float>() + item * length);
    }
    return kept;
}

size_t Generator::cache_bytes() const {
    size_t bytes = 0;
    for (const Value& value : session_.plan().graph().values) {
        bytes += value.state ? value.type.bytes() : 0;
    }
    return bytes;
}

}  // namespace opscope::engine

// Generates tokens with one plan, which holds the prefill and a step for all later tokens.
#pragma once

#include "engine/generation/phases.h"
#include "engine/runtime/session.h"

namespace opscope::engine {

/// What one generation leaves. Its parts are used again by the next.
struct Generated {
    std::vector<int64_t> tokens;    ///< the likeliest ones, (batch, new tokens)
    std::vector<int64_t> token_ns;  ///< for each, from the one before it or from the start
    /// If this is set to an f32 (batch, new tokens, vocabulary), it gets each token's logits.
    Tensor logits;
    /// If this has an entry for each step of the plan, that step's `read_ticks` are added to it.
    std::vector<uint64_t> ticks;
};

class Generator {
public:
    /// `at_once` has the prefill take the prompt's `kNextIds` too, and so give all the logits in
    /// one pass, which is a run of the plan.
    Generator(LanguageModel model, const Options& options, const Tensors& prompt,
              int64_t new_tokens, bool at_once = false);

    /// Takes another prompt of the same shapes.
    void feed(const Tensors& prompt);

    /// Decodes greedily, or along the prompt's `kNextIds`. It stops after `most_tokens`.
    void generate(Generated& result, int64_t most_tokens = INT64_MAX);
    /// (batch, 1, vocabulary), of the last token of a whole generation. At once, it has them all.
    [[nodiscard]] Tensor last_logits() const;

    /// After this, running all the plan's steps in their order is the prefill's last piece, and the
    /// first step.
    void rewind();

    [[nodiscard]] Session& session() { return session_; }
    [[nodiscard]] const Extents& extents() const { return extents_; }
    [[nodiscard]] int64_t new_tokens() const { return new_tokens_; }
    [[nodiscard]] int64_t vocabulary() const { return logits_[0].shape().back(); }
    [[nodiscard]] bool is_decoding_source(int source) const { return source >= first_step_source_; }
    /// Positions in the plan, without the views: of the prefill, or of a step.
    [[nodiscard]] const std::vector<size_t>& steps_of(bool decoding) const {
        return phases_[decoding ? 1 : 0];
    }
    /// How often a generation runs those steps.
    [[nodiscard]] int64_t turns_of(bool decoding) const {
        return decoding ? extents_.steps : pieces_;
    }
    [[nodiscard]] size_t cache_bytes() const;

private:
    [[nodiscard]] Tensors plan_inputs(const Tensors& prompt) const;
    Session planned(LanguageModel model, const Options& options, const Tensors& prompt);
    void set_step(int64_t number);
    void reach_last_piece(std::vector<uint64_t>& ticks);
    void run_phase(bool decoding, std::vector<uint64_t>& ticks);

    int64_t new_tokens_;
    bool at_once_;
    bool has_encoder_;
    Extents extents_;
    int first_step_source_ = 0;
    Session session_;
    std::array<std::vector<size_t>, 2> phases_;
    std::array<Tensor, 2> logits_;
    int64_t pieces_ = 1;
    Tensor prompt_ids_;
    Tensor next_ids_;
    // The inputs of a piece and of a step. Those that the plan does not read have memory of their
    // own.
    Tensor piece_tokens_;
    Tensor piece_past_;
    Tensor tokens_;
    Tensor past_;
    Tensor number_;
};

}  // namespace opscope::engine

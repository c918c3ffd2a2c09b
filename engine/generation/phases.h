// From a language model to one graph that holds both phases: the prefill, which takes the prompt
// and fills the caches, and a decoding step, which serves every later token.
#pragma once

#include "engine/generation/draft.h"
#include "engine/generation/language_model.h"

namespace opscope::engine {

struct Extents {
    int64_t batch = 1;
    int64_t prompt = 1;     ///< the tokens that the decoder gets in the prefill
    int64_t steps = 0;      ///< that follow
    int64_t kept_rows = 1;  ///< of the prefill's logits, from the end
    bool at_once = false;   ///< whether one run of the plan must be the whole prefill

    [[nodiscard]] int64_t capacity() const { return prompt + steps; }
    /// Where the decoder allows it, a long prompt is read in so many pieces of one length, which
    /// bounds the memory of the activations. The last may overlap the one before it.
    [[nodiscard]] int64_t pieces() const {
        constexpr int64_t kLongestPiece = 512;
        return at_once ? 1 : (prompt + kLongestPiece - 1) / kLongestPiece;
    }
    [[nodiscard]] int64_t piece() const { return (prompt + pieces() - 1) / pieces(); }
};

/// A step's inputs, all i64: its tokens, the length of the past, and how many steps came before.
inline constexpr const char* kStepTokens = "step:tokens";
inline constexpr const char* kStepPast = "step:past";
inline constexpr const char* kStepNumber = "step:number";

/// The inputs of a prefill in pieces, both i64: a piece's tokens, and how many come before it.
inline constexpr const char* kPieceTokens = "piece:tokens";
inline constexpr const char* kPiecePast = "piece:past";

/// Ends the names of a step's values.
inline constexpr const char* kDecodeSuffix = ":decode";

struct TwoPhases {
    /// Its first output is the prefill's logits, and if it has steps, its second is a step's.
    Graph graph;
    int first_step_source = 0;  ///< the source nodes from here on are a step's
};

/// `inputs` are the prompt and a step's inputs.
TwoPhases weave_phases(LanguageModel model, const Extents& extents, const Tensors& inputs);

/// What the decoder needs to know beside its own graph.
struct DecoderSetting {
    Extents extents;
    std::vector<CachePort> caches;
    std::optional<int64_t> head_width;
    std::optional<TensorType> encoded;  ///< the type of the encoder's result
};

/// The input of both drafts that takes that result.
inline constexpr const char* kEncoded = "encoder_hidden_states";

/// The first output of each is its logits.
Draft prefill_draft(Graph decoder, const DecoderSetting& setting);
Draft step_draft(Graph decoder, const DecoderSetting& setting, const Tensors& inputs);

/// Gives the attention operators that have a past of their own the caches in its place. `past` is
/// the caches' length. Gives the names of the pasts whose caches those fill.
std::vector<std::string> give_caches_to_operators(Draft& draft, const DecoderSetting& setting,
                                                  ValueId past);

/// A step's graph is traced once, for the last step, whose past has the constant `length`. This
/// finds the values that follow from the position alone and differ from step to step, such as
/// angles and biases, and has the graph look them up in tables.
void tabulate_steps(Draft& draft, ValueId length, const Extents& extents, const Tensors& inputs);

}  // namespace opscope::engine

// A language model's prompt: the user's tensors, checked, and seeded ones for what they lack.
#pragma once

#include "engine/generation/language_model.h"

namespace opscope::engine {

inline constexpr int64_t kUsualPromptTokens = 128;

struct PromptRequest {
    /// `input_ids`, which may have no name, and perhaps `next_ids`, a mask of ones, an encoder's
    /// other inputs, and `decoder_input_ids`.
    Tensors given;
    std::optional<int64_t> batch;
    std::optional<int64_t> tokens;
    int64_t next_tokens = 0;  ///< how many `next_ids` the prompt must have, if any
    uint64_t seed = 0;
};

struct Prompt {
    Tensors tensors;  ///< by the names of language_model.h
    bool generated = false;
};

Prompt make_prompt(const LanguageModel& model, const PromptRequest& request);

/// Whether the `input_ids` of a request are what the model reads first. Whisper's encoder reads
/// sound, and so they are its decoder's.
bool starts_from_tokens(const LanguageModel& model);

}  // namespace opscope::engine

// Cuts a text into the prompt that is timed, and the passages on which builds are scored.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "profiler/request/request.h"

namespace opscope::profiler {

using TokenIds = std::vector<int64_t>;

struct TokenizedText {
    TokenIds start;  ///< what the tokenizer puts before every text, such as a token for its start
    TokenIds ids;
};

/// As much of the experiment's prompt file as this case can use.
TokenizedText read_prompt_file(const Experiment& experiment, const std::string& model,
                               const PromptSizes& sizes, const std::atomic<bool>& cancel);

/// False if a build's own model has a tokenizer that gives other tokens for the prompt's file.
bool share_a_tokenizer(const Experiment& experiment, const std::string& model,
                       const std::atomic<bool>& cancel);

/// Tokens that a model reads, and those that follow. Where a list is empty, they are seeded.
struct Passage {
    std::optional<int64_t> tokens;  ///< nothing for the model's usual number
    int64_t next_tokens = 0;
    TokenIds ids;
    TokenIds next_ids;
};

/// A text that is shorter than the usual prompt is the prompt as a whole.
Passage timed_passage(const TokenizedText& text, std::optional<int64_t> tokens, int64_t new_tokens);

/// They follow each other, and the second half of each is scored. None is longer than `timed`,
/// which the model is known to take. A text of under four tokens has none.
std::vector<Passage> scored_passages(const TokenizedText& text, const Passage& timed);

}  // namespace opscope::profiler

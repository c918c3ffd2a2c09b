// The times of a generation's tokens, as the figures of a trial hold them.
#pragma once

#include "profiler/statistics/statistics.h"
#include "storage/profile.h"

namespace opscope::profiler {

inline constexpr const char* kPrefillPhase = "prefill";
inline constexpr const char* kDecodePhase = "decode";

/// An instance's first run ends after so many tokens, which takes it through both phases.
inline constexpr int64_t kFirstRunTokens = 2;

/// Figures of a build that generates.
inline constexpr const char* kPromptFigure = "prompt_tokens";
inline constexpr const char* kDecoderPromptFigure = "decoder_prompt_tokens";  ///< after an encoder
inline constexpr const char* kNewTokensFigure = "new_tokens";
inline constexpr const char* kBatchFigure = "batch";
inline constexpr const char* kHasTextFigure = "has_text";
inline constexpr const char* kCacheFigure = "cache_bytes";

/// Figures of its trials. The second is the mean of the tokens after the first.
inline constexpr const char* kFirstTokenFigure = "first_token_ns";
inline constexpr const char* kPerTokenFigure = "per_token_ns";

inline bool generates(const storage::Build& build) {
    return build.figures.contains(kNewTokensFigure);
}

/// From each run's time for each token: the medians over the runs of those two figures, and of at
/// most 256 later tokens, evenly spaced, as `token_ns:N`, where the first token is number 0.
storage::Figures figures_of_tokens(const std::vector<std::vector<int64_t>>& runs);

/// The median over the trials that have the figure.
std::optional<double> typical_figure_ms(const storage::Build& build, const std::string& name);

/// The ratio of such a figure, with no verdict yet. Without `drift`, the trials are paired.
Estimate figure_change(const storage::Build& baseline, const storage::Build& candidate,
                       const std::string& name, std::optional<double> drift);

struct TokenTime {
    int64_t position = 0;  ///< of the token that is read, where the prompt's first is 0
    double ms = 0;
};

/// Of the tokens after the first: their medians over the trials.
std::vector<TokenTime> token_times(const storage::Build& build);

struct GenerationSummary {
    int64_t prompt_tokens = 0;
    int64_t new_tokens = 0;
    std::optional<double> first_token_ms;
    std::optional<double> per_token_ms;
    std::optional<double> tokens_per_s;  ///< while decoding, over the whole batch
    std::optional<double> cache_bytes;
    /// What the operators of a step must read and write in a second, and its share of what the
    /// build's threads reach when they only move memory.
    std::optional<double> bytes_per_s;
    std::optional<double> bandwidth_share;
};

/// Of a build that `generates`.
GenerationSummary summarize_generation(const storage::Build& build);

}  // namespace opscope::profiler

// How far two builds' predictions of the next token differ. Tokens of one passage are alike, so a
// passage is the sample, and each score is its mean over that passage's tokens.
#pragma once

#include "profiler/statistics/scores.h"

namespace opscope::profiler {

inline constexpr const char* kKlMetric = "kl";
inline constexpr const char* kSameTopMetric = "same_top";
inline constexpr const char* kPerplexityMetric = "perplexity";

/// Whether it is one of those, or a name under which a build keeps their samples: `nll`, and
/// `kl:N` and `same_top:N` against the build at position N of its case.
bool is_text_score(std::string_view metric);

/// One build's logits for a passage: a row for each token.
struct PassageLogits {
    std::span<const float> values;
    size_t position = 0;  ///< of the build in its case
    std::map<std::string, std::vector<double>>* scores = nullptr;
};

/// Adds a sample to each build's scores, against each other build. With the `tokens` that truly
/// follow, it adds the loss too. All have `vocabulary` logits a row.
void score_passage(std::span<const PassageLogits> builds, size_t vocabulary,
                   std::span<const int64_t> tokens);

/// Of two builds of one case. As for other scores, an interval is that of the difference.
std::vector<ScoreChange> compare_text_scores(const storage::Case& model_case,
                                             const storage::Build& baseline,
                                             const storage::Build& candidate);

std::optional<double> perplexity_of(const storage::Build& build);

}  // namespace opscope::profiler

// What a report says of a language model: its tokens' times, its phases, and its predictions.
#pragma once

#include "profiler/report/document.h"
#include "profiler/statistics/text_scores.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {

/// "128 prompt tokens, 64 new". Empty for a case that does not generate.
std::string generation_words(const storage::Case& model_case);

/// "KL 0.0312", or for a build without a baseline its perplexity.
std::string text_accuracy_words(const Side& side, const Comparison* comparison);

/// Its KL, agreement and perplexity with their intervals, and the layers that add the most error.
std::vector<std::string> prediction_notes(const Comparison& comparison);

/// The time to the first token and for each further one, of two builds or of one `alone`.
WordTable tokens_table(const Comparison& comparison);

/// That table and those notes for each comparison. Nothing for a case that does not generate.
Document generation_blocks(const CaseReport& entry);

/// For each phase, at most so many of its operators, pooled over the layers.
Document phase_blocks(const Comparison& comparison, size_t rows);

}  // namespace opscope::profiler

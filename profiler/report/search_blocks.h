// What `explain` and `tune` have found, in words and tables.
#pragma once

#include "profiler/report/document.h"
#include "profiler/report/explanation.h"
#include "profiler/report/tuning.h"

namespace opscope::profiler {

std::string explanation_sentence(const Explanation& explanation);
WordTable causes_table(const Explanation& explanation, size_t most);

/// "cosine for 95% of samples", "SQNR (dB)".
std::string measure_words(const Budget& budget);
/// "0.9985 (0.9984–0.9986)"
std::string figure_words(const Budget& budget, const ErrorFigure& figure);
/// "22 dynamic int8, 3 f32"
std::string layers_words(const std::map<std::string, int>& layers);
/// A mix's layers, its time and its error, one on each line.
std::string mix_words(const Tuning& tuning, const FrontierPoint& point);
std::string tuning_sentence(const Tuning& tuning);
WordTable frontier_table(const Tuning& tuning);
WordTable sensitivities_table(const Tuning& tuning, size_t most);

/// Whether it is of `explain` or `tune`, whose findings take the place of the rows and of the
/// advice.
inline bool is_searched(const Report& report) {
    return report.cases.size() == 1 && (report.cases[0].explanation || report.cases[0].tuning);
}

/// For a case's opening, and for its details. Both are empty for an ordinary recording.
Document search_blocks(const CaseReport& entry);
Document search_details(const CaseReport& entry);

}  // namespace opscope::profiler

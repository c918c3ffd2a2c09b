#include "profiler/report/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "profiler/analysis/headline.h"
#include "profiler/report/advice_words.h"
#include "profiler/report/change_notes.h"
#include "profiler/report/details.h"
#include "profiler/report/generation_report.h"
#include "profiler/report/next_step.h"
#include "profiler/report/search_blocks.h"
#include "profiler/report/time_notes.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

constexpr size_t kInputsInBrief = 3;
constexpr size_t kAdviceInBrief = 2;

void append(Document& document, Document more) {
    std::ranges::move(more, std::back_inserter(document));
}

// A trace's accounts are detail. A GPU's conditions, and a compilation, bear on the verdict.
void add_conditions(Cells& notes, const Side& side) {
    if (side.build != nullptr && !storage::is_imported(*side.build)) {
        std::ranges::copy(time_notes(side), std::back_inserter(notes));
    }
}

Cells brief_notes(const Comparison& comparison) {
    Cells notes = is_alone(comparison) ? Cells{} : verdict_caveats(comparison);
    const storage::OutputError* worst = worst_output(comparison.outputs);
    if (worst != nullptr && (!worst->max_abs || worst->not_finite > 0)) {
        notes.push_back(output_sentence(*worst, comparison.candidate, comparison.baseline.label));
    }
    add_conditions(notes, comparison.baseline);
    add_conditions(notes, comparison.candidate);
    return notes;
}

Document lead_blocks(const Comparison& comparison, const Report& report, const ReportStyle& style) {
    const std::string subject =
        report.cases.size() > 1
            ? case_words(*comparison.baseline.model_case, /*most_inputs=*/1) + ": "
            : "";
    Document document{headline(subject + headline_sentence(comparison), comparison.total.verdict),
                      noted(brief_notes(comparison))};
    if (generates(*comparison.baseline.build) && !report.by) {
        constexpr size_t kRowsOfAPhase = 5;
        append(document, phase_blocks(comparison, style.rows.value_or(kRowsOfAPhase)));
        return document;
    }
    if (!comparison.phases.empty()) {
        document.push_back(tabled(phases_table(comparison)));
    }
    const LeadingRows leading = leading_rows(comparison, report.by);
    const bool is_quiet = comparison.total.verdict == Verdict::Same && !style.rows && !report.by &&
                          std::ranges::none_of(leading.rows, [&](const OperatorRow& row) {
                              return is_finding(comparison, row);
                          });
    if (!is_quiet && !leading.rows.empty() && style.rows != 0U) {
        document.push_back(
            tabled(rows_table(comparison, leading.rows, style.rows.value_or(leading.count))));
    }
    return document;
}

// A build's line tells of one comparison. The demo, for one, makes a further one.
Cells further_verdicts(const CaseReport& entry) {
    Cells sentences;
    std::set<const storage::Build*> told;
    for (const Comparison& comparison : entry.comparisons) {
        if (!told.insert(comparison.candidate.build).second) {
            sentences.push_back(verdict_sentence(comparison));
        }
    }
    return sentences;
}

Cells accuracy_legend(const CaseReport& entry) {
    std::set<std::string> limits;
    for (const Side& side : entry.builds) {
        if (side.build->errors.contains(storage::kFloatReference) ||
            std::ranges::any_of(entry.comparisons, [&](const Comparison& comparison) {
                return comparison.candidate.build == side.build && !comparison.outputs.empty();
            })) {
            limits.insert(evidence_words(side));
        }
    }
    if (limits.empty() || !generation_words(*entry.model_case).empty()) {
        return {};
    }
    const std::string& limit = *limits.rbegin();
    return {fmt::format("Accuracy is that of the worst output{}{}.",
                        entry.comparisons.empty() ? "" : " against the baseline's",
                        limit.empty() ? "" : ", " + limit)};
}

}  // namespace

Document opening_blocks(const CaseReport& entry) {
    Document document{tabled(glance_table(entry)), noted(accuracy_legend(entry)),
                      noted(further_verdicts(entry))};
    append(document, generation_blocks(entry));
    append(document, search_blocks(entry));
    return document;
}

Document closing_blocks(const Report& report, bool verbose) {
    Document document;
    const std::vector<GivenAdvice> advice = advice_of(report);
    const size_t in_brief = is_searched(report) ? 0 : kAdviceInBrief;
    const size_t shown = verbose ? advice.size() : std::min(advice.size(), in_brief);
    if (shown > 0) {
        document.push_back(headline(
            shown == advice.size()
                ? "Advice"
                : fmt::format("Advice ({} of {}; --verbose has all)", shown, advice.size())));
    }
    const NextStep next = next_step(report, advice);
    std::set<Cells> commands{Cells{}, next.command};
    for (const GivenAdvice& given : std::span(advice).first(shown)) {
        document.push_back(noted({advice_sentence(*given.comparison, given.advice)}));
        if (const NextStep step = remedy_step(report, given);
            verbose && commands.insert(step.command).second) {
            document.push_back({Block::Kind::Command, step.command});
        }
    }
    if (!next.command.empty()) {
        document.push_back(headline("Next, " + next.purpose + ":"));
        document.push_back({Block::Kind::Command, next.command});
    }
    return document;
}

Document document_of(const Report& report, const ReportStyle& style) {
    Document document;
    for (const CaseReport& entry : report.cases) {
        document.push_back(
            {Block::Kind::Title,
             {case_words(*entry.model_case, style.verbose ? SIZE_MAX : kInputsInBrief)}});
        append(document, opening_blocks(entry));
        if (style.verbose) {
            append(document, detail_blocks(entry, style.rows.value_or(kVerboseRows),
                                           report.by.value_or(Breakdown::Node)));
        }
    }
    if (const Comparison* lead = lead_of(report);
        lead != nullptr && !style.verbose && (!is_searched(report) || style.rows)) {
        append(document, lead_blocks(*lead, report, style));
    }
    if (style.verbose && !report.no_counters.empty()) {
        document.push_back(noted({"Hardware counters were not read: " + report.no_counters + "."}));
    }
    append(document, closing_blocks(report, style.verbose));
    return document;
}

}  // namespace opscope::profiler

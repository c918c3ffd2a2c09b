#include "profiler/report/change_notes.h"

#include <fmt/format.h>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/interference.h"

namespace opscope::profiler {
namespace {

std::string remedy_words(const Comparison& comparison) {
    if (!comparison.paired) {
        return "More files per side, made alternately, narrow the interval.";
    }
    const std::optional<double> seconds = seconds_to_decide(comparison);
    return seconds ? fmt::format("--seconds {:.0f} would probably decide it.", *seconds)
                   : "A longer recording narrows the interval.";
}

std::string rare_costs_words(const Comparison& comparison) {
    std::vector<std::string> parts;
    if (comparison.mean.interval && !is_averaged(*comparison.baseline.build)) {
        parts.push_back("Mean: " + change_words(comparison.mean) + ".");
    }
    if (comparison.p99.interval) {
        parts.push_back("p99: " + change_words(comparison.p99) + ".");
    }
    if (comparison.cold_start.interval) {
        parts.push_back("Cold start: " + change_words(comparison.cold_start) + ".");
    }
    return join(parts, " ");
}

// A change that is spread over many rows shows only when they are pooled.
std::string leading_type_words(const Comparison& comparison) {
    constexpr size_t kFewRows = 20;
    if (comparison.rows.size() <= kFewRows || !is_change(comparison.total.verdict)) {
        return "";
    }
    const RowGroup leading = std::move(break_down(comparison, Breakdown::Type).front());
    if (leading.rows.size() == 1 || !is_change(leading.total.change.verdict)) {
        return "";
    }
    return fmt::format("The type that changed most is {}: its {} rows take {}, {}.",
                       leading.total.name, leading.rows.size(),
                       time_change_words(leading.total.change_ms()),
                       change_words(leading.total.change));
}

}  // namespace

std::vector<std::string> verdict_caveats(const Comparison& comparison) {
    if (!comparison.total.enough_trials) {
        return {fmt::format("A verdict takes {} trials, and there are {}.", kLeastTrials,
                            comparison.total.trials)};
    }
    std::vector<std::string> notes;
    if (comparison.total.verdict == Verdict::Undecided) {
        notes.push_back(fmt::format("A change of {:g}% is neither shown nor ruled out. {}",
                                    comparison.tolerance * 100, remedy_words(comparison)));
    }
    if (comparison.paired && was_busy(*comparison.baseline.model_case)) {
        notes.emplace_back("The machine was busy meanwhile.");
    }
    if (mean_disagrees(comparison)) {
        notes.push_back(
            fmt::format("The mean and the median disagree, since {} has some runs that take far "
                        "longer than its others.",
                        (comparison.mean.ratio > comparison.total.ratio ? comparison.candidate
                                                                        : comparison.baseline)
                            .label));
    }
    return notes;
}

std::vector<std::string> change_notes(const Comparison& comparison) {
    std::vector<std::string> notes = verdict_caveats(comparison);
    if (comparison.total.enough_trials) {
        notes.insert(notes.end(), {rare_costs_words(comparison), leading_type_words(comparison)});
    }
    std::erase(notes, "");
    return notes;
}

}  // namespace opscope::profiler

#include "profiler/report/search_blocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/text.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

constexpr size_t kCausesInBrief = 6;
constexpr size_t kLayersInBrief = 4;

std::string nodes_words(const std::vector<std::string>& nodes) {
    return nodes.size() == 1 ? nodes.front()
                             : fmt::format("{} +{}", nodes.front(), nodes.size() - 1);
}

std::string subject_of(const Cause& cause) {
    return cause.nodes.empty() ? "the key " + join(cause.keys, ", ") : nodes_words(cause.nodes);
}

std::string signed_time(double ms) {
    return (ms < 0 ? "−" : "+") + time_words(std::abs(ms));
}

std::string figure_number(const Budget& budget, double value) {
    switch (budget.measure) {
        case Budget::Measure::Cosine: return fmt::format("{:.5f}", value);
        case Budget::Measure::Sqnr: return fmt::format("{:.1f}", value);
        case Budget::Measure::Drop: return fmt::format("{:.2f}", value);
        case Budget::Measure::Kl: break;
    }
    return fmt::format("{:.3g}", value);
}

Cells reasons_of(const Explanation& explanation, size_t most) {
    Cells notes;
    for (size_t i = 0; i < std::min(most, explanation.causes.size()); ++i) {
        notes.push_back(fmt::format("{}. {}.", i + 1, explanation.causes[i].reason));
    }
    if (!explanation.cleared.empty()) {
        notes.push_back("No effect alone: " + join(explanation.cleared, ", ") + ".");
    }
    return notes;
}

}  // namespace

std::string explanation_sentence(const Explanation& explanation) {
    const auto count = std::ranges::count(explanation.causes, Cause::Kind::Cause, &Cause::verdict);
    if (count == 0) {
        return explanation.causes.empty() && explanation.cleared.empty()
                   ? "No cause: there is no proven change to explain."
                   : "No single change could be shown to be a cause.";
    }
    return fmt::format("{} {:.0f}% of the change from {} to {}.",
                       count == 1 ? "One cause explains" : fmt::format("{} causes explain", count),
                       100 * explanation.explained(), explanation.baseline, explanation.candidate);
}

WordTable causes_table(const Explanation& explanation, size_t most) {
    WordTable table{{{"#", "Nodes", "Keys", "Change", "95% interval", "Share", kVerdictHeading}},
                    "rnnrlrl"};
    for (size_t i = 0; i < std::min(most, explanation.causes.size()); ++i) {
        const Cause& cause = explanation.causes[i];
        table.rows.push_back(
            {std::to_string(i + 1), cause.nodes.empty() ? "(all)" : nodes_words(cause.nodes),
             join(cause.keys, ","), signed_time(cause.ms),
             cause.low && cause.high ? signed_time(*cause.low) + " to " + signed_time(*cause.high)
                                     : "",
             fmt::format("{:.0f}%", 100 * cause.share), std::string(name_of(cause.verdict))});
        const Verdict direction = cause.ms > 0 ? Verdict::Slower : Verdict::Faster;
        table.tones.push_back(cause.verdict == Cause::Kind::Cause ? direction : Verdict::Undecided);
    }
    return without_empty_columns(std::move(table));
}

std::string measure_words(const Budget& budget) {
    switch (budget.measure) {
        case Budget::Measure::Cosine:
            return fmt::format("cosine for {:g}% of samples", 100 * budget.share);
        case Budget::Measure::Sqnr: return "SQNR in dB";
        case Budget::Measure::Drop: return "drop in points";
        case Budget::Measure::Kl: break;
    }
    return "KL divergence";
}

std::string figure_words(const Budget& budget, const ErrorFigure& figure) {
    return fmt::format("{} ({} to {})", figure_number(budget, figure.value),
                       figure_number(budget, figure.low), figure_number(budget, figure.high));
}

std::string layers_words(const std::map<std::string, int>& layers) {
    std::vector<std::pair<std::string, int>> counts(layers.begin(), layers.end());
    std::ranges::stable_sort(counts, std::greater{}, &std::pair<std::string, int>::second);
    Cells words;
    for (const auto& [arithmetic, count] : counts) {
        words.push_back(fmt::format("{} {}", count, arithmetic));
    }
    return join(words, ", ");
}

std::string mix_words(const Tuning& tuning, const FrontierPoint& point) {
    return fmt::format("{}\n{}\n{}: {}", layers_words(point.layers), time_words(point.ms),
                       measure_words(tuning.budget), figure_words(tuning.budget, point.error));
}

std::string tuning_sentence(const Tuning& tuning) {
    const std::string budget =
        fmt::format("--{} {}", name_of(tuning.budget.measure), tuning.budget.limit);
    if (!tuning.held_out) {
        return fmt::format("Nothing is faster than the original within {}.", budget);
    }
    if (!tuning.met) {
        return fmt::format("The best mix meets {}, but the recording did not show it to be faster.",
                           budget);
    }
    return fmt::format("The tuned build meets {}: on {} held-out samples the {} is {}.", budget,
                       tuning.held_out->samples, measure_words(tuning.budget),
                       figure_words(tuning.budget, *tuning.held_out));
}

WordTable frontier_table(const Tuning& tuning) {
    WordTable table{
        {{"Mix", "Time, in the search", "Error: " + measure_words(tuning.budget), "Budget"}},
        "lrll"};
    for (const FrontierPoint& point : tuning.frontier) {
        const int all =
            std::accumulate(point.layers.begin(), point.layers.end(), 0,
                            [](int sum, const auto& entry) { return sum + entry.second; });
        const int changed = all - (point.layers.contains("f32") ? point.layers.at("f32") : 0);
        const char* standing = tuning.budget.allows(point.error.value) ? "borderline" : "over";
        standing = point.within ? "within" : standing;
        table.rows.push_back(
            {changed == 0 ? "original" : fmt::format("{} of {} layers", changed, all),
             time_words(point.ms), changed == 0 ? "" : figure_words(tuning.budget, point.error),
             point.chosen ? "chosen" : standing});
    }
    return table;
}

WordTable sensitivities_table(const Tuning& tuning, size_t most) {
    WordTable table{{{"Most sensitive layers", "Format", "Output SQNR", "Saves", ""}}, "nlrrl"};
    for (size_t i = 0; i < std::min(most, tuning.sensitivities.size()); ++i) {
        const LayerSensitivity& own = tuning.sensitivities[i];
        table.rows.push_back({own.nodes.empty() ? "" : nodes_words(own.nodes), own.arithmetic,
                              decibel_words(own.sqnr_db), time_words(own.saved_ms),
                              own.chosen ? "chosen" : ""});
    }
    return without_empty_columns(std::move(table));
}

Document search_blocks(const CaseReport& entry) {
    Document document;
    if (const auto& explanation = entry.explanation) {
        document.push_back(headline(explanation_sentence(*explanation)));
        if (!explanation->causes.empty()) {
            document.push_back(tabled(causes_table(*explanation, kCausesInBrief)));
        }
        document.push_back(noted(reasons_of(*explanation, kCausesInBrief)));
    }
    if (const auto& tuning = entry.tuning) {
        document.push_back(
            headline(tuning_sentence(*tuning), tuning->met ? Verdict::Faster : Verdict::Undecided));
        if (const FrontierPoint* chosen = tuning->chosen()) {
            document.push_back(noted({"Its layers: " + layers_words(chosen->layers) + "."}));
        }
        document.push_back(tabled(frontier_table(*tuning)));
        if (!tuning->sensitivities.empty()) {
            document.push_back(tabled(sensitivities_table(*tuning, kLayersInBrief)));
        }
    }
    return document;
}

Document search_details(const CaseReport& entry) {
    Document document;
    if (entry.explanation) {
        Cells notes;
        for (const Cause& cause : entry.explanation->causes) {
            notes.push_back(fmt::format(
                "{}, {}: {}.{}", subject_of(cause), name_of(cause.verdict), cause.reason,
                cause.nodes.size() > 1 ? " Nodes: " + join(cause.nodes, ", ") : ""));
        }
        notes.push_back(fmt::format("{} hybrids were measured.", entry.explanation->hybrids));
        document.push_back(noted(notes));
    }
    if (entry.tuning && entry.tuning->chosen() != nullptr) {
        document.push_back(headline("The recipe"));
        document.push_back(noted(entry.tuning->chosen()->recipe));
    }
    if (entry.tuning && entry.tuning->sensitivities.size() > kLayersInBrief) {
        document.push_back(tabled(sensitivities_table(*entry.tuning, SIZE_MAX)));
    }
    return document;
}

}  // namespace opscope::profiler

#include "profiler/report/generation_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "profiler/analysis/phase_view.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

const ScoreChange* score_named(const Comparison& comparison, std::string_view metric) {
    const auto found = std::ranges::find(comparison.scores, metric, &ScoreChange::metric);
    return found == comparison.scores.end() ? nullptr : &*found;
}

std::string score_figure(const std::string& metric, double value) {
    if (metric == kSameTopMetric) {
        return fmt::format("{:.1f}%", 100 * value);
    }
    return metric == kKlMetric ? fmt::format("{:.3g}", value) : fmt::format("{:.2f}", value);
}

std::string with_interval(const ScoreChange& score) {
    const auto at = [&](double difference) {
        return score_figure(score.metric, score.baseline + difference);
    };
    const std::string own = score_figure(score.metric, score.candidate);
    return score.interval
               ? fmt::format("{} ({}–{})", own, at(score.interval->low), at(score.interval->high))
               : own;
}

// The prefill's, whose results have a row for every token of the prompt.
std::string noisiest_layers(const Comparison& comparison) {
    constexpr size_t kNamed = 3;
    const auto measured = [&](const char* phase) {
        return std::ranges::count_if(comparison.rows, [&](const OperatorRow& row) {
            return row.phase == phase && row.error;
        });
    };
    // Where only one build reads the prompt in pieces, few results of their prefills meet.
    const char* phase =
        2 * measured(kPrefillPhase) > measured(kDecodePhase) ? kPrefillPhase : kDecodePhase;
    std::vector<std::pair<double, std::string>> layers;
    for (const OperatorRow& row : comparison.rows) {
        // A step's attention would be charged with the error that is in its cache.
        const bool reads_cache =
            row.phase == kDecodePhase && row.type.find("Attention") != std::string::npos;
        if (row.phase == phase && !reads_cache && row.error &&
            row.error->added_db.value_or(kRoundingDb) < kRoundingDb) {
            layers.emplace_back(*row.error->added_db, row.name);
        }
    }
    std::ranges::sort(layers);
    std::vector<std::string> words;
    for (const auto& [decibels, name] : std::span(layers).first(std::min(layers.size(), kNamed))) {
        words.push_back(fmt::format("{} ({})", name, decibel_words(decibels)));
    }
    return join(words, ", ");
}

std::string rate_words(std::optional<double> tokens_per_s) {
    return tokens_per_s ? fmt::format("{:.{}f}", *tokens_per_s, *tokens_per_s < 99.95 ? 1 : 0) : "";
}

std::string bandwidth_words(const GenerationSummary& summary) {
    if (!summary.bytes_per_s) {
        return "";
    }
    const std::string rate = fmt::format("{:.1f} GB/s", *summary.bytes_per_s / 1e9);
    return summary.bandwidth_share
               ? fmt::format("{}, {:.0f}%", rate, 100 * *summary.bandwidth_share)
               : rate;
}

}  // namespace

std::string generation_words(const storage::Case& model_case) {
    if (model_case.builds.empty() || !generates(model_case.builds.front())) {
        return "";
    }
    const GenerationSummary sizes = summarize_generation(model_case.builds.front());
    const double batch = figure(model_case.builds.front().figures, kBatchFigure).value_or(1);
    return fmt::format("{} prompt token{}, {} new{}", sizes.prompt_tokens,
                       sizes.prompt_tokens == 1 ? "" : "s", sizes.new_tokens,
                       batch == 1 ? "" : fmt::format(", batch {:g}", batch));
}

std::string text_accuracy_words(const Side& side, const Comparison* comparison) {
    const ScoreChange* divergence =
        comparison == nullptr ? nullptr : score_named(*comparison, kKlMetric);
    if (divergence != nullptr) {
        return "KL " + score_figure(kKlMetric, divergence->candidate);
    }
    const std::optional<double> perplexity = perplexity_of(*side.build);
    return perplexity ? "perplexity " + score_figure(kPerplexityMetric, *perplexity) : "";
}

std::vector<std::string> prediction_notes(const Comparison& comparison) {
    std::vector<std::string> notes;
    const ScoreChange* divergence = score_named(comparison, kKlMetric);
    const ScoreChange* agreement = score_named(comparison, kSameTopMetric);
    const ScoreChange* perplexity = score_named(comparison, kPerplexityMetric);
    if (divergence != nullptr && agreement != nullptr) {
        const bool is_seeded =
            perplexity == nullptr && !comparison.baseline.build->figures.contains(kHasTextFigure);
        notes.push_back(fmt::format(
            "On {} passages{}, {} diverges from {} by a KL of {}, and has the same top token for "
            "{}.",
            divergence->samples, is_seeded ? " of seeded tokens" : "", comparison.candidate.label,
            comparison.baseline.label, with_interval(*divergence), with_interval(*agreement)));
    }
    if (perplexity != nullptr) {
        notes.push_back(fmt::format("Its perplexity is {} against {}.", with_interval(*perplexity),
                                    score_figure(kPerplexityMetric, perplexity->baseline)));
    }
    if (const std::string layers = is_alone(comparison) ? "" : noisiest_layers(comparison);
        !layers.empty()) {
        notes.push_back(fmt::format("The layers that add the most error: {}.", layers));
    }
    return notes;
}

WordTable tokens_table(const Comparison& comparison) {
    const bool alone = is_alone(comparison);
    const GenerationSummary before = summarize_generation(*comparison.baseline.build);
    const GenerationSummary after =
        alone ? GenerationSummary{} : summarize_generation(*comparison.candidate.build);
    const auto change_of = [&](std::string_view phase) {
        const auto row = std::ranges::find(comparison.phases, phase, &OperatorRow::name);
        return row == comparison.phases.end() ? Estimate{} : row->change;
    };
    // As everywhere, the candidate's time is the baseline's by their ratio.
    const auto scaled = [](std::optional<double> value, const Estimate& change, double power) {
        return value && change.ratio ? std::optional(*value * std::pow(*change.ratio, power))
                                     : std::nullopt;
    };
    const Estimate prefill = change_of(kPrefillPhase);
    const Estimate decode = change_of(kDecodePhase);
    WordTable table{
        {{"Tokens", comparison.baseline.label, comparison.candidate.label, kVerdictHeading}},
        "lrrl"};
    const auto add = [&](const char* name, std::string first, std::string second,
                         const Estimate& change) {
        table.rows.push_back({name, std::move(first), alone ? "" : std::move(second),
                              change.ratio ? change_words(change) : ""});
        table.tones.push_back(change.verdict);
    };
    add("first token", time_words(before.first_token_ms),
        time_words(scaled(before.first_token_ms, prefill, 1)), prefill);
    if (before.per_token_ms) {
        add("each token", time_words(before.per_token_ms),
            time_words(scaled(before.per_token_ms, decode, 1)), decode);
        add("tokens a second", rate_words(before.tokens_per_s),
            rate_words(scaled(before.tokens_per_s, decode, -1)), decode);
    }
    if (before.bytes_per_s || after.bytes_per_s) {
        add("bandwidth", bandwidth_words(before), bandwidth_words(after), {});
    }
    if (before.cache_bytes || after.cache_bytes) {
        add("cache", before.cache_bytes ? bytes_words(*before.cache_bytes) : "",
            after.cache_bytes ? bytes_words(*after.cache_bytes) : "", {});
    }
    return without_empty_columns(table);
}

Document generation_blocks(const CaseReport& entry) {
    Document document;
    for (const Comparison& comparison : sections_of(entry)) {
        if (generates(*comparison.baseline.build)) {
            document.push_back(tabled(tokens_table(comparison)));
            document.push_back(noted(prediction_notes(comparison)));
        }
    }
    return document;
}

Document phase_blocks(const Comparison& comparison, size_t rows) {
    Document document;
    for (const PhaseView& view : phase_views(comparison)) {
        WordTable table = rows_table(view.comparison, view.pooled(), rows);
        table.rows[0][0] = view.name == kPrefillPhase ? "Prefill" : "Decode, all tokens";
        document.push_back(tabled(std::move(table)));
    }
    return document;
}

}  // namespace opscope::profiler

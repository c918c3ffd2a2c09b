#include "profiler/report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/machines.h"
#include "profiler/report/change_notes.h"
#include "profiler/report/generation_report.h"
#include "profiler/report/time_notes.h"

namespace opscope::profiler {
namespace {

// Near 1, the third decimal is what tells two figures apart.
int decimals_for(double ratio) {
    return ratio < 1.1 ? 3 : 2;
}

std::string interval_words(Interval interval, int decimals) {
    return fmt::format("{:.{}f}–{:.{}f}", interval.low, decimals, interval.high, decimals);
}

// The factor and its interval, turned round for a speed-up so that both read above 1.
std::pair<std::string, std::string> factor_words(const Estimate& change) {
    double ratio = change.ratio.value_or(1);
    Interval interval = change.interval.value_or(Interval{});
    if (change.verdict == Verdict::Faster) {
        ratio = 1 / ratio;
        interval = {1 / interval.high, 1 / interval.low};
    }
    return {fmt::format("{:.{}f}×", ratio, decimals_for(ratio)),
            interval_words(interval, decimals_for(ratio))};
}

void add_culprit_note(std::vector<std::string>& notes, std::vector<OperatorRow> rows,
                      const std::string& who, const std::string& reference) {
    constexpr size_t kNamed = 3;
    std::erase_if(rows, [](const OperatorRow& row) {
        return !row.error || row.error->added_db.value_or(INFINITY) > kRoundingDb;
    });
    std::ranges::stable_sort(rows, {}, [](const OperatorRow& row) { return row.error->added_db; });
    std::vector<std::string> culprits;
    for (const OperatorRow& row : std::span(rows).first(std::min(rows.size(), kNamed))) {
        culprits.push_back(fmt::format("{} ({})", row.name, decibel_words(row.error->added_db)));
    }
    if (rows.size() > 1) {
        notes.push_back(fmt::format("Against {}, {} adds the most error in {}.", reference, who,
                                    join(culprits, ", ")));
    }
}

// Where the recording has tried each layer alone, that says more than the error which a layer adds.
bool add_sensitivity_note(std::vector<std::string>& notes, const Side& side) {
    constexpr size_t kNamed = 3;
    std::multimap<double, std::string> layers;
    for (const storage::Operator& op : side.build->operators) {
        if (const std::optional<double> sqnr = figure(op.figures, "alone_db")) {
            layers.emplace(*sqnr, op.name);
        }
    }
    std::vector<std::string> worst;
    for (auto layer = layers.begin(); layer != layers.end() && worst.size() < kNamed; ++layer) {
        worst.push_back(fmt::format("{} ({})", layer->second, decibel_words(layer->first)));
    }
    if (!worst.empty()) {
        notes.push_back(
            fmt::format("Quantized alone, these layers of {} lower the output SQNR most: {}.",
                        side.label, join(worst, ", ")));
    }
    return !worst.empty();
}

void add_error_notes(std::vector<std::string>& notes,
                     const std::vector<storage::OutputError>& errors, const Side& side,
                     const std::string& reference) {
    const std::string evidence = evidence_words(side);
    const std::string on = evidence.empty() ? "" : ", " + evidence;
    const auto exact = [](const storage::OutputError& error) {
        return error.max_abs == 0.0 && error.not_finite == 0;
    };
    if (!errors.empty() && std::ranges::all_of(errors, exact)) {
        notes.push_back(
            fmt::format("The outputs of {} and {} are identical{}.", side.label, reference, on));
        return;
    }
    for (const storage::OutputError& error : errors) {
        notes.push_back(output_sentence(error, side, reference));
    }
}

std::string pairing_words(const Comparison& comparison) {
    if (comparison.paired) {
        return "";
    }
    std::vector<std::string> parts{"Unpaired"};
    const auto processes = [](const Side& side) {
        return figure(side.build->figures, kPooledFigure).value_or(1);
    };
    if (is_pooled(*comparison.baseline.build) || is_pooled(*comparison.candidate.build)) {
        parts.push_back(fmt::format("{:.0f} against {:.0f} files", processes(comparison.candidate),
                                    processes(comparison.baseline)));
    }
    if (comparison.drift > 0) {
        parts.push_back(fmt::format("allowing {:g}% for drift", 100 * comparison.drift));
    }
    return " (" + join(parts, ", ") + ".)";
}

std::string time_sentence(const Comparison& comparison) {
    const std::string& baseline = comparison.baseline.label;
    const std::string& candidate = comparison.candidate.label;
    const Estimate& total = comparison.total;
    if (total.verdict == Verdict::Slower || total.verdict == Verdict::Faster) {
        const auto [factor, interval] = factor_words(total);
        return fmt::format("{} is {} {} than {} ({}).", candidate, factor, name_of(total.verdict),
                           baseline, interval);
    }
    if (total.verdict == Verdict::Same) {
        return fmt::format("{} is the same as {}, within {:g}%: it takes {}.", candidate, baseline,
                           comparison.tolerance * 100, ratio_words(total));
    }
    if (!total.ratio) {
        return fmt::format("Undecided: {} and {} have no trial in common.", candidate, baseline);
    }
    return fmt::format("Undecided: against {}, {} takes {}.", baseline, candidate,
                       ratio_words(total));
}

}  // namespace

std::string brief_error_words(const storage::OutputError& error) {
    if (error.not_finite > 0) {
        return "NaN or infinite";
    }
    if (!error.max_abs) {
        return "not comparable";
    }
    if (*error.max_abs == 0) {
        return "identical";
    }
    return error.sqnr_db ? "SQNR " + decibel_words(lowest_sqnr(error)) : "different";
}

std::string accuracy_words(const Side& side, const Comparison* comparison) {
    if (generates(*side.build)) {
        return text_accuracy_words(side, comparison);
    }
    const auto own = side.build->errors.find(storage::kFloatReference);
    const bool against_itself =
        (comparison == nullptr || comparison->outputs.empty()) && own != side.build->errors.end();
    std::vector<std::string> parts;
    if (against_itself && !own->second.empty()) {
        parts.push_back(brief_error_words(*worst_output(own->second)) + " against f32");
    } else if (comparison != nullptr && !comparison->outputs.empty()) {
        parts.push_back(brief_error_words(*worst_output(comparison->outputs)));
    }
    for (const auto& [metric, scores] : side.build->scores) {
        parts.push_back(fmt::format("{} {:.2f}", metric_words(metric), 100 * mean_score(scores)));
    }
    return join(parts, ", ");
}

std::string output_sentence(const storage::OutputError& error, const Side& side,
                            const std::string& reference) {
    const std::string evidence = evidence_words(side);
    return fmt::format("Output {} of {} against {}{}: {}.", error.name, side.label, reference,
                       evidence.empty() ? "" : ", " + evidence, error_words(error));
}

std::string error_words(const storage::OutputError& error) {
    std::vector<std::string> parts;
    if (error.sqnr_db) {
        parts.push_back(fmt::format("SQNR {:.1f} dB", *error.sqnr_db));
    }
    if (lowest_sqnr(error) < error.sqnr_db) {
        parts.back() = fmt::format("SQNR {:.1f} dB without its huge elements ({:.1f} dB with them)",
                                   *error.bulk_sqnr_db, *error.sqnr_db);
    }
    if (error.max_abs == 0.0 || (!error.sqnr_db && error.cosine == 1.0)) {
        parts.emplace_back(error.max_abs ? "identical" : "identical where finite");
    } else if (error.cosine) {
        parts.push_back(fmt::format("cosine {:.6f}", *error.cosine));
    }
    if (error.max_abs > 0.0) {
        parts.push_back(fmt::format("largest error {:.3g}", *error.max_abs));
    }
    const bool all_finite = error.not_finite + error.reference_not_finite == 0;
    if (parts.empty()) {
        parts.emplace_back(all_finite ? "cannot be compared (it is missing, or has another shape, "
                                        "other strings, or values that are not finite)"
                                      : "cannot be compared");
    }
    if (!all_finite) {
        parts.push_back(fmt::format("{} values not finite against {}", error.not_finite,
                                    error.reference_not_finite));
    }
    return join(parts, ", ");
}

std::string evidence_words(const Side& side) {
    if (side.model_case->generated) {
        return "on generated inputs";
    }
    return figure(side.build->figures, "calibrated_on_judged") > 0.0
               ? "on the data that it was calibrated on"
               : "";
}

std::string guess_words(const storage::Case& model_case) {
    std::vector<std::string> sizes;
    sizes.reserve(model_case.guessed_sizes.size());
    for (const auto& [name, size] : model_case.guessed_sizes) {
        sizes.push_back(fmt::format("{}={}", name, size));
    }
    return sizes.empty() ? "" : "guessed sizes: " + join(sizes, ", ");
}

std::string different_work_words(const Comparison& comparison) {
    constexpr size_t kNamed = 3;
    std::vector<std::string> parts;
    for (const Divergence& place : comparison.different_work) {
        if (parts.size() == kNamed) {
            parts.push_back(fmt::format("and {} more", comparison.different_work.size() - kNamed));
            break;
        }
        const auto& [node, kind, before, after] = place;
        if (kind == Divergence::Kind::Branch) {
            parts.push_back(fmt::format("'{}' took another branch", node));
        } else if (kind == Divergence::Kind::Turns) {
            parts.push_back(fmt::format("the loop '{}' ran {:.0f} iterations against {:.0f}", node,
                                        after, before));
        } else {
            parts.push_back(
                fmt::format("'{}' gave {:.0f} values against {:.0f}", node, after, before));
        }
    }
    return join(parts, ", ");
}

std::string decibel_words(std::optional<double> decibels) {
    return decibels ? fmt::format("{:.1f} dB", *decibels) : "–";
}

std::string share_words(std::optional<double> share) {
    if (!share) {
        return "–";
    }
    if (*share > 0 && *share < 1e-6) {
        return "under 0.0001%";
    }
    return *share >= 1 ? fmt::format("{:.0f}%", 100 * *share)
                       : fmt::format("{:.3g}%", 100 * *share);
}

std::string metric_words(const std::string& metric) {
    const std::map<std::string, std::string> words{
        {"f1", "F1"}, {"exact_match", "exact match"}, {"top1", "top-1"}};
    return words.contains(metric) ? words.at(metric) : metric;
}

std::string score_change_words(const ScoreChange& change) {
    const auto points = [](double difference) {
        return std::abs(difference) < 5e-5 ? "0.00"
                                           : fmt::format("{:.2f} {}", 100 * std::abs(difference),
                                                         difference < 0 ? "lower" : "higher");
    };
    return points(change.candidate - change.baseline) +
           (change.interval ? fmt::format(" ({} to {})", points(change.interval->low),
                                          points(change.interval->high))
                            : "");
}

std::string preparation_words(const storage::Build& build, const std::string& occasion) {
    const Estimate ns =
        estimate_paired(trimmed({log_prepare_times(build, occasion), design_of(build)}));
    return time_words(ns.ratio ? std::optional(*ns.ratio / 1e6) : std::nullopt) +
           (ns.interval ? fmt::format(" ({}–{})", time_words(ns.interval->low / 1e6),
                                      time_words(ns.interval->high / 1e6))
                        : "");
}

std::string stage_words(const std::string& stage, double seconds_left) {
    if (std::isinf(seconds_left)) {
        return stage;
    }
    constexpr double kMinute = 60;
    const bool is_long = seconds_left > 2 * kMinute;
    return fmt::format("{}, at most {:.0f} {} left", stage,
                       std::ceil(seconds_left / (is_long ? kMinute : 1)), is_long ? "min" : "s");
}

std::string ratio_words(const Estimate& change) {
    if (!change.ratio) {
        return "no trials";
    }
    const int decimals = decimals_for(*change.ratio);
    return fmt::format("{:.{}f}× the time ({})", *change.ratio, decimals,
                       change.interval ? interval_words(*change.interval, decimals) : "one trial");
}

std::string change_words(const Estimate& change) {
    if (change.verdict == Verdict::Slower || change.verdict == Verdict::Faster) {
        const auto [factor, interval] = factor_words(change);
        return fmt::format("{} {} ({})", factor, name_of(change.verdict), interval);
    }
    if (!change.interval) {
        return std::string(name_of(change.verdict));
    }
    return fmt::format("{} ({}× the time)", name_of(change.verdict),
                       interval_words(*change.interval, decimals_for(change.ratio.value_or(1))));
}

std::string verdict_sentence(const Comparison& comparison) {
    const std::string time = time_sentence(comparison) + pairing_words(comparison);
    return comparison.different_work.empty() ? time
                                             : fmt::format("The builds did different work: {}. {}",
                                                           different_work_words(comparison), time);
}

std::string headline_sentence(const Comparison& comparison) {
    if (!is_alone(comparison)) {
        return verdict_sentence(comparison);
    }
    const Side& side = comparison.baseline;
    const Summary summary = summarize(*side.model_case, *side.build);
    if (!summary.typical_ms) {
        return fmt::format("{} has no finished trial.", side.label);
    }
    return fmt::format("{} takes {} (the {} of {} run{}).", side.label,
                       time_words(summary.typical_ms), is_averaged(*side.build) ? "mean" : "median",
                       summary.runs, summary.runs == 1 ? "" : "s");
}

std::vector<std::string> comparison_notes(const Comparison& comparison) {
    std::vector<std::string> notes = change_notes(comparison);
    if (is_timed_by_kernels(*comparison.baseline.build) ||
        is_timed_by_kernels(*comparison.candidate.build)) {
        notes.emplace_back(
            "An operator's time is that of its kernels. Overlap, and idle time between operators, "
            "are in the remainder.");
    }
    for (const KeyReach& reach : comparison.reach) {
        const std::string share = reach.share > 0 && reach.share < 0.001
                                      ? "under 0.1"
                                      : fmt::format("{:.1f}", reach.share * 100);
        notes.push_back(fmt::format("The key {} can affect {}% of the time of {}{}.", reach.key,
                                    share, comparison.baseline.label,
                                    reach.key == "index" && reach.share < 1
                                        ? "; the rest is library calls and loops without indices"
                                        : ""));
    }
    const auto largest = largest_tensor(*comparison.candidate.build);
    if (largest && (largest->share_of_int32 > 0.1 ||
                    std::ranges::count(comparison.reach, "index", &KeyReach::key) > 0)) {
        notes.push_back(fmt::format(
            "The largest tensor, {} ({}), has {} of the elements that index=32 can address.",
            largest->tensor.name, shape_text(largest->tensor.shape),
            share_words(largest->share_of_int32)));
    }
    add_error_notes(notes, comparison.outputs, comparison.candidate, comparison.baseline.label);
    if (const auto first = first_divergence(comparison)) {
        notes.push_back(
            fmt::format("{} first diverges from {} at {} ({}).", comparison.candidate.label,
                        comparison.baseline.label, first->total.name,
                        first->added_db ? decibel_words(first->added_db) : "not finite"));
    }
    if (generates(*comparison.baseline.build)) {
        return notes;  // `prediction_notes` has the rest
    }
    if (!add_sensitivity_note(notes, comparison.candidate)) {
        add_culprit_note(notes, comparison.rows, comparison.candidate.label,
                         comparison.baseline.label);
    }
    for (const ScoreChange& change : comparison.scores) {
        notes.push_back(fmt::format("The {} of {} is {:.2f} against {:.2f} on {} samples: {}.",
                                    metric_words(change.metric), comparison.candidate.label,
                                    100 * change.candidate, 100 * change.baseline, change.samples,
                                    score_change_words(change)));
    }
    return notes;
}

std::vector<std::string> build_notes(const Side& side) {
    std::vector<std::string> notes = time_notes(side);
    if (generates(*side.build)) {
        return notes;
    }
    if (side.build->errors.contains(storage::kFloatReference)) {
        add_error_notes(notes, side.build->errors.at(storage::kFloatReference), side, "f32");
        if (!add_sensitivity_note(notes, side)) {
            add_culprit_note(notes, operator_rows(*side.build), side.label, "f32");
        }
    }
    if (const auto clipped = figure(side.build->figures, "clipped"); clipped > 0.0) {
        notes.push_back(
            fmt::format("{} clips {} of its int8 activations.", side.label, share_words(clipped)));
    }
    for (const auto& [metric, scores] : side.build->scores) {
        notes.push_back(fmt::format("The {} of {} is {:.2f}, on {} samples.", metric_words(metric),
                                    side.label, 100 * mean_score(scores), scores.size()));
    }
    return notes;
}

std::string time_words(std::optional<double> ms) {
    if (!ms) {
        return "–";
    }
    const auto in = [](double value, std::string_view unit) {
        const int decimals = (value < 9.995 ? 1 : 0) + (value < 99.95 ? 1 : 0);
        return fmt::format("{:.{}f} {}", value, decimals, unit);
    };
    if (*ms >= 999.5) {
        return in(*ms / 1000, "s");
    }
    if (*ms >= 0.9995) {
        return in(*ms, "ms");
    }
    return *ms >= 0.0009995 ? in(*ms * 1000, "µs") : fmt::format("{:.0f} ns", *ms * 1e6);
}

std::string time_change_words(double ms) {
    return time_words(std::abs(ms)) + (ms < 0 ? " less" : " more");
}

std::string tensor_words(const storage::TensorInfo& tensor) {
    return fmt::format("{} {}{}", tensor.dtype, shape_text(tensor.shape),
                       tensor.layout == "plain" ? "" : " " + tensor.layout);
}

std::string case_words(const storage::Case& model_case, size_t most_inputs) {
    std::vector<std::string> parts{model_case.model +
                                   (model_case.label.empty() ? "" : " (" + model_case.label + ")")};
    const std::string tokens = generation_words(model_case);
    const size_t shown = tokens.empty() ? std::min(most_inputs, model_case.inputs.size()) : 0;
    for (const storage::TensorInfo& input : std::span(model_case.inputs).first(shown)) {
        parts.push_back(input.name + " " + shape_text(input.shape));
    }
    if (shown < model_case.inputs.size()) {
        parts.push_back(tokens.empty() ? "…" : tokens);
    }
    if (model_case.train) {
        parts.push_back("training" + (model_case.training.empty()
                                          ? ""
                                          : " with " + options_words(model_case.training)));
    }
    if (!model_case.machine.empty()) {
        parts.push_back("on " + machine_words(model_case.machine));
    }
    const std::string guesses = guess_words(model_case);
    return join(parts, ", ") + (guesses.empty() ? "" : " (" + guesses + ")");
}

std::string samples_words(const storage::Case& model_case, std::optional<double> ms) {
    if (!model_case.train || !(ms > 0.0)) {
        return "";
    }
    const double rate = samples_per_s(model_case, *ms);
    return rate < 100 ? fmt::format("{:.3g}", rate) : fmt::format("{:.0f}", rate);
}

std::string options_words(const storage::Properties& options) {
    std::vector<std::string> parts;
    for (const auto& [key, value] : options) {
        parts.push_back(fmt::format("{}={}", key, value));
    }
    return join(parts, " ");
}

}  // namespace opscope::profiler

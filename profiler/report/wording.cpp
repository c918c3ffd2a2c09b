#include "profiler/report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"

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

std::string error_words(const storage::OutputError& error) {
    if (!error.max_abs) {
        return "cannot be compared (another shape, other strings, or values that are not finite)";
    }
    if (*error.max_abs == 0) {
        return "identical";
    }
    std::vector<std::string> parts;
    if (error.sqnr_db) {
        parts.push_back(fmt::format("SQNR {:.1f} dB", *error.sqnr_db));
    }
    if (error.cosine) {
        parts.push_back(fmt::format("cosine {:.6f}", *error.cosine));
    }
    parts.push_back(fmt::format("largest error {:.3g}", *error.max_abs));
    return join(parts, ", ");
}

void add_error_notes(std::vector<std::string>& notes,
                     const std::vector<storage::OutputError>& errors, const std::string& who,
                     const std::string& reference) {
    const auto exact = [](const storage::OutputError& error) { return error.max_abs == 0.0; };
    if (!errors.empty() && std::ranges::all_of(errors, exact)) {
        notes.push_back(fmt::format("The outputs of {} and {} are identical.", who, reference));
        return;
    }
    for (const storage::OutputError& error : errors) {
        notes.push_back(fmt::format("Output {} of {} against {}: {}.", error.name, who, reference,
                                    error_words(error)));
    }
}

}  // namespace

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
    const std::string& baseline = comparison.baseline.label;
    const std::string& candidate = comparison.candidate.label;
    const Estimate& total = comparison.total;
    const char* pairing = comparison.paired ? "" : " (Unpaired.)";
    if (total.verdict == Verdict::Slower || total.verdict == Verdict::Faster) {
        const auto [factor, interval] = factor_words(total);
        return fmt::format("{} is {} {} than {} ({}).{}", candidate, factor, name_of(total.verdict),
                           baseline, interval, pairing);
    }
    if (total.verdict == Verdict::Same) {
        return fmt::format("{} is the same as {}, within {:g}%: it takes {}.{}", candidate,
                           baseline, comparison.tolerance * 100, ratio_words(total), pairing);
    }
    if (!total.ratio) {
        return fmt::format("Undecided: {} and {} have no trial in common.", candidate, baseline);
    }
    return fmt::format("Undecided: against {}, {} takes {}.{}", baseline, candidate,
                       ratio_words(total), pairing);
}

std::string latency_sentence(const Side& side) {
    const Summary summary = summarize(*side.model_case, *side.build);
    if (!summary.p50_ms) {
        return fmt::format("{} has no finished trial.", side.label);
    }
    return fmt::format("{} takes {} (the median of {} runs).", side.label,
                       time_words(summary.p50_ms), summary.runs);
}

std::vector<std::string> comparison_notes(const Comparison& comparison) {
    std::vector<std::string> notes;
    if (comparison.total.trials < kPilotTrials) {
        notes.push_back(fmt::format("A verdict takes {} trials, and there are {}.", kPilotTrials,
                                    comparison.total.trials));
    } else if (comparison.total.verdict == Verdict::Undecided) {
        notes.push_back(
            fmt::format("A change of {:g}% is neither shown nor ruled out. A longer recording "
                        "narrows the interval.",
                        comparison.tolerance * 100));
    }
    for (const KeyReach& reach : comparison.reach) {
        notes.push_back(fmt::format("The key {} can affect {:.1f}% of the time of {}{}.", reach.key,
                                    reach.share * 100, comparison.baseline.label,
                                    reach.key == "index" && reach.share < 1
                                        ? "; the rest is library calls and flat loops"
                                        : ""));
    }
    add_error_notes(notes, comparison.outputs, comparison.candidate.label,
                    comparison.baseline.label);
    return notes;
}

std::vector<std::string> accuracy_notes(const Side& side) {
    std::vector<std::string> notes;
    if (side.build->errors.contains(storage::kFloatReference)) {
        add_error_notes(notes, side.build->errors.at(storage::kFloatReference), side.label, "f32");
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

std::string bytes_words(double bytes) {
    for (const char* unit : {"B", "KiB", "MiB"}) {
        if (bytes < 1023.5) {
            return fmt::format("{:.{}f} {}", bytes, bytes < 10 && *unit != 'B' ? 1 : 0, unit);
        }
        bytes /= 1024;
    }
    return fmt::format("{:.2f} GiB", bytes);
}

std::string tensor_words(const storage::TensorInfo& tensor) {
    return fmt::format("{} {}{}", tensor.dtype, shape_text(tensor.shape),
                       tensor.layout == "plain" ? "" : " " + tensor.layout);
}

std::string case_words(const storage::Case& model_case) {
    std::vector<std::string> parts{model_case.model};
    for (const storage::TensorInfo& input : model_case.inputs) {
        parts.push_back(input.name + " " + shape_text(input.shape));
    }
    return join(parts, ", ");
}

std::string options_words(const storage::Properties& options) {
    std::vector<std::string> parts;
    for (const auto& [key, value] : options) {
        parts.push_back(fmt::format("{}={}", key, value));
    }
    return join(parts, " ");
}

}  // namespace opscope::profiler

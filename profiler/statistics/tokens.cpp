#include "profiler/statistics/tokens.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/text.h"
#include "profiler/statistics/timings.h"

namespace opscope::profiler {
namespace {

constexpr std::string_view kTokenPrefix = "token_ns:";

// By the trials' numbers.
std::map<int, double> positive_figures(const storage::Build& build, const std::string& name) {
    std::map<int, double> values;
    for (const storage::Trial& trial : build.trials) {
        if (const auto found = trial.figures.find(name);
            found != trial.figures.end() && found->second > 0 && std::isfinite(found->second)) {
            values[trial.number] = found->second;
        }
    }
    return values;
}

std::optional<double> build_figure(const storage::Build& build, const std::string& name) {
    const auto found = build.figures.find(name);
    return found == build.figures.end() ? std::nullopt : std::optional(found->second);
}

int64_t count_figure(const storage::Build& build, const std::string& name) {
    return std::llround(std::clamp(build_figure(build, name).value_or(1), 0.0, 1e15));
}

}  // namespace

storage::Figures figures_of_tokens(const std::vector<std::vector<int64_t>>& runs) {
    if (runs.empty()) {
        return {};
    }
    const auto median_of = [&](size_t first, size_t end) {
        std::vector<double> means(runs.size());
        std::ranges::transform(runs, means.begin(), [&](const std::vector<int64_t>& run) {
            return std::accumulate(run.begin() + first, run.begin() + end, 0.0) /
                   static_cast<double>(end - first);
        });
        return median(std::move(means));
    };
    constexpr size_t kMostKept = 256;
    const size_t count = runs.front().size();
    storage::Figures figures{{kFirstTokenFigure, median_of(0, 1)}};
    if (count > 1) {
        figures[kPerTokenFigure] = median_of(1, count);
    }
    for (size_t token = 1; token < count; token += (count + kMostKept - 2) / kMostKept) {
        figures[std::string(kTokenPrefix) + std::to_string(token)] = median_of(token, token + 1);
    }
    return figures;
}

std::optional<double> typical_figure_ms(const storage::Build& build, const std::string& name) {
    std::vector<double> values;
    for (const auto& [trial, ns] : positive_figures(build, name)) {
        values.push_back(ns / 1e6);
    }
    return values.empty() ? std::nullopt : std::optional(median(std::move(values)));
}

Estimate figure_change(const storage::Build& baseline, const storage::Build& candidate,
                       const std::string& name, std::optional<double> drift) {
    const std::map<int, double> before = positive_figures(baseline, name);
    TrialLogs firsts{.design = design_of(baseline)};
    TrialLogs seconds{.design = design_of(candidate)};
    TrialLogs ratios = firsts;
    for (const auto& [trial, ns] : before) {
        firsts.logs.push_back(std::log(ns));
    }
    for (const auto& [trial, ns] : positive_figures(candidate, name)) {
        seconds.logs.push_back(std::log(ns));
        if (before.contains(trial)) {
            ratios.logs.push_back(std::log(ns / before.at(trial)));
        }
    }
    return drift ? estimate_unpaired(trimmed(firsts), trimmed(seconds), *drift)
                 : estimate_paired(trimmed(ratios));
}

std::vector<TokenTime> token_times(const storage::Build& build) {
    std::vector<TokenTime> times;
    const int64_t prompt = count_figure(
        build, build.figures.contains(kDecoderPromptFigure) ? kDecoderPromptFigure : kPromptFigure);
    for (const auto& [name, ns] :
         build.trials.empty() ? storage::Figures{} : build.trials.front().figures) {
        const auto token = name.starts_with(kTokenPrefix)
                               ? parse_integer(name.substr(kTokenPrefix.size()))
                               : std::nullopt;
        if (const auto ms = token && *token > 0 && *token < INT32_MAX
                                ? typical_figure_ms(build, name)
                                : std::nullopt) {
            times.push_back({prompt + *token - 1, *ms});
        }
    }
    std::ranges::sort(times, {}, &TokenTime::position);
    return times;
}

GenerationSummary summarize_generation(const storage::Build& build) {
    GenerationSummary summary{.prompt_tokens = count_figure(build, kPromptFigure),
                              .new_tokens = count_figure(build, kNewTokensFigure),
                              .first_token_ms = typical_figure_ms(build, kFirstTokenFigure),
                              .per_token_ms = typical_figure_ms(build, kPerTokenFigure),
                              .cache_bytes = build_figure(build, kCacheFigure)};
    if (!summary.per_token_ms || summary.new_tokens < 2) {
        return summary;
    }
    const double steps_per_s = 1e3 / *summary.per_token_ms;
    summary.tokens_per_s = steps_per_s * static_cast<double>(count_figure(build, kBatchFigure));
    double bytes = 0;
    for (const storage::Operator& op : build.operators) {
        bytes += op.phase == kDecodePhase ? op.bytes : 0;
    }
    if (bytes > 0) {
        summary.bytes_per_s = bytes / static_cast<double>(summary.new_tokens - 1) * steps_per_s;
    }
    if (const double peak = build_figure(build, "peak_bytes_per_s").value_or(0);
        peak > 0 && summary.bytes_per_s) {
        summary.bandwidth_share = *summary.bytes_per_s / peak;
    }
    return summary;
}

}  // namespace opscope::profiler

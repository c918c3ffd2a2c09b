#include "profiler/analysis/headline.h"

#include <algorithm>
#include <cmath>

namespace opscope::profiler {
namespace {

constexpr size_t kFewestLeading = 3;
constexpr size_t kMostLeading = 5;

// How many rows leave the others with a net change of at most a quarter of their own. The others'
// noise cancels in that sum, as it would not among absolute values.
std::optional<size_t> rows_that_suffice(const Comparison& comparison,
                                        std::span<const OperatorRow> rows) {
    double others_ms = 0;
    for (const OperatorRow& row : rows) {
        others_ms += contribution_ms(comparison, row);
    }
    double shown_ms = 0;
    for (size_t count = 1; count <= std::min(rows.size(), kMostLeading); ++count) {
        const double ms = contribution_ms(comparison, rows[count - 1]);
        shown_ms += std::abs(ms);
        others_ms -= ms;
        if (count >= kFewestLeading && std::abs(others_ms) <= shown_ms / 4) {
            return count;
        }
    }
    return std::nullopt;
}

}  // namespace

bool is_finding(const Comparison& comparison, const OperatorRow& row) {
    return is_change(row.change.verdict) && std::abs(row.change_ms()) >= comparison.notable_ms;
}

Verdict tone_of(const Comparison& comparison, const OperatorRow& row) {
    return is_change(row.change.verdict) && !is_finding(comparison, row) ? Verdict::Same
                                                                         : row.change.verdict;
}

std::pair<int, double> urgency_of(const Comparison& comparison) {
    constexpr double kSlowdownWeight = 4;
    const Estimate& change =
        mean_disagrees(comparison) && comparison.mean.verdict == Verdict::Slower ? comparison.mean
                                                                                 : comparison.total;
    const double log_ratio = std::log(change.ratio.value_or(1));
    const double size = log_ratio > 0 ? kSlowdownWeight * log_ratio : -log_ratio;
    const bool loses_values = std::ranges::any_of(comparison.outputs, [](const auto& error) {
        return error.not_finite > error.reference_not_finite;
    });
    if (loses_values || !comparison.different_work.empty()) {
        return {3, size};
    }
    if (is_change(change.verdict)) {
        return {2, size};
    }
    return {change.verdict == Verdict::Undecided && change.ratio ? 1 : 0, size};
}

LeadingRows leading_rows(const Comparison& comparison, std::optional<Breakdown> by) {
    LeadingRows leading;
    for (const Breakdown tried :
         by ? std::vector{*by} : std::vector{Breakdown::Node, Breakdown::Repeat, Breakdown::Type}) {
        std::vector<OperatorRow> rows = pooled_rows(comparison, tried);
        if (!leading.rows.empty() && rows.size() >= leading.rows.size()) {
            continue;
        }
        const std::optional<size_t> count = rows_that_suffice(comparison, rows);
        const size_t most = std::min(rows.size(), kMostLeading);
        leading = {tried, std::move(rows), count.value_or(most)};
        if (count || most == leading.rows.size()) {
            break;
        }
    }
    // A line for one other row would be no shorter than the row.
    leading.count += leading.count + 1 == leading.rows.size() ? 1 : 0;
    // A type that one operator has says less than that operator's name.
    for (OperatorRow& row : std::span(leading.rows).first(by ? 0 : leading.count)) {
        const auto same = std::ranges::find_if(comparison.rows, [&](const OperatorRow& other) {
            return other.match.baseline == row.match.baseline &&
                   other.match.candidate == row.match.candidate;
        });
        row.name = same == comparison.rows.end() ? row.name : same->name;
    }
    return leading;
}

std::optional<double> lowest_sqnr(const storage::OutputError& error) {
    return error.bulk_sqnr_db ? std::min(error.sqnr_db, error.bulk_sqnr_db) : error.sqnr_db;
}

const storage::OutputError* worst_output(std::span<const storage::OutputError> errors) {
    const auto worst = std::ranges::min_element(errors, {}, [](const storage::OutputError& error) {
        const double unrated = error.max_abs == 0.0 ? INFINITY : -INFINITY;
        return std::pair(error.max_abs && error.not_finite == 0,
                         lowest_sqnr(error).value_or(unrated));
    });
    return worst == errors.end() ? nullptr : &*worst;
}

std::optional<double> time_in_case(const storage::Case& model_case, const storage::Build& build) {
    if (build.trials.empty()) {
        return std::nullopt;
    }
    const storage::Build& first = *std::ranges::find_if(
        model_case.builds, [](const storage::Build& other) { return !other.trials.empty(); });
    const std::optional<double> first_ms = summarize(model_case, first).typical_ms;
    const std::optional<double> ratio = latency_change(first, build).ratio;
    return first_ms && ratio && !is_averaged(build) ? *first_ms * *ratio
                                                    : summarize(model_case, build).typical_ms;
}

}  // namespace opscope::profiler

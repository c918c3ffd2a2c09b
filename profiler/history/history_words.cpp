#include "profiler/history/history_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "common/text.h"
#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

std::string several(size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// The size without its sign, and its interval: "2.1% slower (1.6–2.6%)".
std::string sized(const Change& change, double (*shown)(double), std::string_view unit,
                  std::string_view up, std::string_view down) {
    const double sign = change.size > 0 ? 1 : -1;
    const double half = sign * kNormalCritical * change.error;
    return fmt::format("{1:.1f}{0} {2} ({3:.1f}–{4:.1f}{0})", unit, sign * shown(change.size),
                       sign > 0 ? up : down, sign * shown(change.size - half),
                       sign * shown(change.size + half));
}

double percent_of_log(double value) {
    return 100 * std::expm1(value);
}

double hundredfold(double value) {
    return 100 * value;
}

std::string moved_words(const std::string& name, double before_ms, double change_ms) {
    const double ratio = (before_ms + change_ms) / before_ms;
    constexpr size_t kLongestName = 56;
    constexpr double kNothingLeft = 0.02;
    const std::string factor = ratio < kNothingLeft ? "removed" : fmt::format("{:.2f}×", ratio);
    return fmt::format("{} ({}, {})", short_names({name}, kLongestName)[0],
                       time_change_words(change_ms), before_ms > 0 ? factor : "added");
}

}  // namespace

std::string commit_words(const std::string& commit) {
    constexpr size_t kDigits = 10;
    const bool is_hash =
        commit.size() >= 32 && commit.find_first_not_of("0123456789abcdef") == std::string::npos;
    return is_hash ? commit.substr(0, kDigits) : commit;
}

std::string quantity_words(Quantity quantity, const std::string& name) {
    switch (quantity) {
        case Quantity::Memory: return "peak memory";
        case Quantity::Score: return metric_words(name);
        case Quantity::Sqnr: return "SQNR against f32";
        case Quantity::Operator: return name.empty() ? "operators" : name;
        default: return std::string(name_of(quantity));
    }
}

std::string history_headline(const HistoryReport& report) {
    size_t worse = 0;
    size_t others = 0;
    for (const Trend& trend : report.trends) {
        for (const Finding& finding : trend.findings) {
            ++(finding.is_worse ? worse : others);
        }
    }
    const std::string commits = several(report.commits.size(), "commit");
    return fmt::format("{}{} in {}.", worse == 0 ? "No regression" : several(worse, "regression"),
                       others == 0 ? "" : ", and " + several(others, "other change") + ",",
                       report.older_commits == 0
                           ? commits
                           : fmt::format("the last {} of {}", commits,
                                         report.commits.size() + report.older_commits));
}

std::string false_alarm_words(const HistoryReport& report) {
    return fmt::format(
        "Changes in time under {:g}% are not listed. Over {} commits without a change, the chance "
        "of any finding is at most {:g}%.",
        100 * report.choice.tolerance, kAlarmHorizon, 100 * kFalseAlarms);
}

std::vector<std::string> series_notes(const Series& series) {
    const std::string commits = several(series.length(), "commit");
    if (!series.is_paired) {
        return {
            commits +
            ", unpaired: these times are compared only with others from this machine, and only "
            "large changes show. Record each commit together with its parent to see small ones."};
    }
    const auto pinned = static_cast<size_t>(std::ranges::count_if(
        series.points, [](const HistoryPoint& point) { return point.anchor >= 0; }));
    const char* others =
        pinned == series.points.size() ? "a pinned reference" : "its parent or a pinned reference";
    std::vector<std::string> notes{
        fmt::format("{}, each paired with {}, on {}.", commits, pinned == 0 ? "its parent" : others,
                    series.machines.size() == 1 ? series.machines[0]
                                                : several(series.machines.size(), "machine"))};
    if (series.missing_links > 0) {
        notes.push_back(fmt::format(
            "The history lacks the baseline of {}. What changed up to such a baseline is not "
            "counted.",
            several(series.missing_links, "commit")));
    }
    return notes;
}

std::string place_words(const Series& series, const Change& change) {
    const std::string last = commit_words(series.commits[change.last]);
    if (!change.is_step()) {
        const int between = std::accumulate(series.unmeasured.begin() + change.first + 1,
                                            series.unmeasured.begin() + change.last + 1, 0);
        return fmt::format("{} to {} ({} commits)", commit_words(series.commits[change.first]),
                           last, change.last - change.first + 1 + between);
    }
    // Against its parent, a commit answers for itself alone.
    const auto point = std::ranges::find(series.points, change.last, &HistoryPoint::commit);
    const int unmeasured = point->anchor < 0 ? 0 : series.unmeasured[change.last];
    return unmeasured == 0
               ? last
               : fmt::format("{}, or the {} before it", last,
                             unmeasured == 1 ? "commit" : several(unmeasured, "commit"));
}

std::string finding_words(const Finding& finding) {
    const Change& change = finding.change;
    switch (finding.quantity) {
        case Quantity::Time: return sized(change, percent_of_log, "%", "slower", "faster");
        case Quantity::Memory: return sized(change, percent_of_log, "%", "more", "less");
        case Quantity::Score: return sized(change, hundredfold, " points", "higher", "lower");
        case Quantity::Sqnr:
            return fmt::format("{:.1f} dB {}", std::abs(change.size),
                               change.size > 0 ? "higher" : "lower");
        case Quantity::Outputs:
            return fmt::format("{} by {} of their size", change.size > 0 ? "moved" : "moved back",
                               share_words(std::abs(change.size)));
        case Quantity::Operator: break;
    }
    return fmt::format("{:+.1f}% of the whole run", 100 * change.size);
}

std::string culprit_words(const Finding& finding) {
    constexpr size_t kShown = 3;
    std::vector<std::string> parts;
    for (const OperatorChange& op :
         std::span(finding.operators).first(std::min(kShown, finding.operators.size()))) {
        parts.push_back(moved_words(op.name, op.before_ms, op.change_ms));
    }
    if (finding.operators.size() > kShown) {
        parts.push_back(several(finding.operators.size() - kShown, "other"));
    }
    return parts.empty() && finding.quantity == Quantity::Time ? "none stands out"
                                                               : join(parts, ", ");
}

WordTable findings_table(const Trend& trend) {
    WordTable table{{{"commit", "kind", "of", "change", "operators"}}, "nllll"};
    for (const Finding& finding : trend.findings) {
        table.rows.push_back({place_words(trend.series, finding.change),
                              finding.change.is_step() ? "step" : "drift",
                              quantity_words(finding.quantity, finding.name),
                              finding_words(finding), culprit_words(finding)});
    }
    return table;
}

std::string course_title(const Series& series, const Course& course) {
    constexpr auto kPaired = std::to_array<std::string_view>(
        {"change in %", "change in %", "change in points", "change in dB", "distance in %",
         "change in % of the whole run"});
    constexpr auto kUnpaired =
        std::to_array<std::string_view>({"ms", "MiB", "points", "dB", "%", "% of a usual run"});
    return fmt::format(
        "{}: {}", quantity_words(course.quantity, course.name),
        (series.is_paired ? kPaired : kUnpaired)[static_cast<size_t>(course.quantity)]);
}

double plotted(const Series& series, const Course& course, double level) {
    if (course.quantity != Quantity::Time && course.quantity != Quantity::Memory) {
        return course.quantity == Quantity::Sqnr ? level : hundredfold(level);
    }
    constexpr double kLargestLog = 200;  // which keeps a chain of absurd ratios finite
    level = std::clamp(level, -kLargestLog, kLargestLog);
    return series.is_paired ? percent_of_log(level)
                            : std::exp(level) / (course.quantity == Quantity::Time ? 1 : 1 << 20);
}

bool concerns(const Finding& finding, const Course& course) {
    return course.quantity == Quantity::Operator
               ? std::ranges::count(finding.operators, course.name, &OperatorChange::name) > 0
               : finding.quantity == course.quantity && finding.name == course.name;
}

std::vector<const Course*> courses_by_interest(const Trend& trend) {
    std::map<std::string, double> moved;
    for (const Finding& finding : trend.findings) {
        for (const OperatorChange& op : finding.operators) {
            moved[op.name] += std::abs(op.share);
        }
    }
    std::vector<const Course*> courses(trend.courses.size());
    std::ranges::transform(trend.courses, courses.begin(), [](const Course& c) { return &c; });
    std::ranges::stable_sort(courses, std::greater{}, [&](const Course* course) {
        return course->quantity == Quantity::Operator ? moved[course->name] : INFINITY;
    });
    return courses;
}

std::vector<std::string> point_lines(const HistoryPoint& point) {
    const storage::Measurement& own = *point.measurement;
    const storage::Reading& time = own.readings[0];
    std::vector<std::string> lines{
        commit_words(point.entry->commit) +
            (point.entry->label.empty() ? "" : " (" + point.entry->label + ")"),
        fmt::format("{} in {}, on {}", time_words(time.candidate), several(own.trials, "trial"),
                    own.machine)};
    if (!time.baseline) {
        return lines;
    }
    lines.push_back(fmt::format("{} takes {:.3f}× the time of {}, with a standard error of {:.2f}%",
                                own.candidate.name, time.candidate / *time.baseline,
                                own.baseline.name, 100 * time.error / time.candidate));
    const auto moved = [](const storage::Reading* op) { return op->candidate - *op->baseline; };
    std::vector<const storage::Reading*> operators;
    for (const storage::Reading& reading : own.readings) {
        if (reading.kind == "operator" &&
            std::abs(moved(&reading)) > std::max(3 * reading.error, 0.001 * *time.baseline)) {
            operators.push_back(&reading);
        }
    }
    std::ranges::stable_sort(operators, std::greater{},
                             [&](const storage::Reading* op) { return std::abs(moved(op)); });
    operators.resize(std::min<size_t>(operators.size(), 3));
    for (const storage::Reading* op : operators) {
        lines.push_back(moved_words(op->name, *op->baseline, moved(op)));
    }
    return lines;
}

}  // namespace opscope::profiler

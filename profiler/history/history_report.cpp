#include "profiler/history/history_report.h"

#include <fmt/format.h>

#include <cmath>

#include "common/text.h"
#include "profiler/history/history_words.h"
#include "profiler/report/json_values.h"
#include "profiler/report/markdown.h"

namespace opscope::profiler {
namespace {

using OrderedJson = nlohmann::ordered_json;

bool is_logarithm(Quantity quantity) {
    return quantity == Quantity::Time || quantity == Quantity::Memory;
}

OrderedJson finding_json(size_t index, const Series& series, const Finding& finding) {
    const Change& change = finding.change;
    const auto shown = [&](double value) {
        return is_logarithm(finding.quantity) ? std::exp(value) : value;
    };
    OrderedJson operators = OrderedJson::array();
    for (const OperatorChange& op : finding.operators) {
        operators.push_back({{"name", op.name},
                             {"type", op.type},
                             {"baseline_ms", op.before_ms},
                             {"change_ms", op.change_ms},
                             {"share", op.share}});
    }
    return {{"series", index},
            {"kind", change.is_step() ? "step" : "drift"},
            {"quantity", name_of(finding.quantity)},
            {"name", text_or_null(finding.name)},
            {"commit", series.commits[change.first]},
            {"last_commit", series.commits[change.last]},
            {"after", text_or_null(series.commits[change.first - 1])},
            {"regression", finding.is_worse},
            {is_logarithm(finding.quantity) ? "ratio" : "difference", shown(change.size)},
            {"low", shown(change.size - kNormalCritical * change.error)},
            {"high", shown(change.size + kNormalCritical * change.error)},
            {"ops", operators}};
}

OrderedJson series_json(const Trend& trend) {
    const Series& series = trend.series;
    OrderedJson points = OrderedJson::array();
    for (const HistoryPoint& point : series.points) {
        const storage::Reading& time = point.measurement->readings[0];
        const bool is_pinned = series.is_paired && point.anchor >= 0;
        points.push_back(
            {{"commit", point.entry->commit},
             {"label", text_or_null(point.entry->label)},
             {"added", point.entry->added},
             {"machine", point.measurement->machine},
             {"against",
              series.is_paired ? OrderedJson(is_pinned ? "reference" : "parent") : OrderedJson()},
             {"trials", point.measurement->trials},
             {"ms", time.candidate},
             {"ratio",
              time.baseline ? OrderedJson(time.candidate / *time.baseline) : OrderedJson()},
             {"has_profile", point.entry->has_profile}});
    }
    OrderedJson courses = OrderedJson::array();
    for (const Course& course : trend.courses) {
        OrderedJson levels = OrderedJson::array();
        for (const std::optional<double>& level : course.levels) {
            levels.push_back(level && is_logarithm(course.quantity) ? OrderedJson(std::exp(*level))
                                                                    : or_null(level));
        }
        courses.push_back({{"quantity", name_of(course.quantity)},
                           {"name", text_or_null(course.name)},
                           {"levels", levels}});
    }
    return {{"title", series.title},
            {"paired", series.is_paired},
            {"machines", series.machines},
            {"missing_links", series.missing_links},
            {"notes", series_notes(series)},
            {"points", points},
            {"courses", courses}};
}

// Where the time stands now.
std::string standing_words(const Trend& trend) {
    const double now = plotted(trend.series, trend.courses[0], *trend.courses[0].levels.back());
    return trend.series.is_paired ? fmt::format("Chained, the time is {:+.1f}% at {}.", now,
                                                commit_words(trend.series.commits.back()))
                                  : fmt::format("It takes {:.4g} ms at {}.", now,
                                                commit_words(trend.series.commits.back()));
}

std::vector<std::string> trend_notes(const Trend& trend) {
    std::vector<std::string> notes = series_notes(trend.series);
    notes.push_back(standing_words(trend));
    return notes;
}

// A finding's operators go under its row, where they can wrap.
std::string findings_text(const Trend& trend, size_t width) {
    const std::vector<Cells> rows = findings_table(trend).rows;
    const Cells lines = split(text_table(rows, "llll"), "\n");
    std::string text = lines[0] + "\n";
    for (size_t i = 1; i < rows.size(); ++i) {
        const std::string& operators = rows[i].back();
        text += lines[i] + "\n" + (operators.empty() ? "" : wrapped_text(operators, width, 4));
    }
    return text;
}

}  // namespace

std::string history_text(const HistoryReport& report, size_t width) {
    std::string text = wrapped_text(history_headline(report), width, 0);
    for (const Trend& trend : report.trends) {
        text += "\n" + wrapped_text(trend.series.title, width, 0);
        for (const std::string& note : trend_notes(trend)) {
            text += wrapped_text(note, width, 2);
        }
        if (!trend.findings.empty()) {
            text += "\n" + findings_text(trend, width);
        }
    }
    return text + "\n" + wrapped_text(false_alarm_words(report), width, 0);
}

std::string history_markdown(const HistoryReport& report) {
    std::string text = "**" + history_headline(report) + "**\n\n";
    for (const Trend& trend : report.trends) {
        if (!trend.findings.empty()) {
            text += "### " + markdown_prose(trend.series.title) + "\n\n" +
                    markdown_list(trend_notes(trend)) + markdown_table(findings_table(trend));
        }
    }
    return text + false_alarm_words(report) + "\n";
}

std::string history_json(const HistoryReport& report) {
    OrderedJson root{{"version", 1},
                     {"tolerance", report.choice.tolerance},
                     {"false_alarms", {{"chance", kFalseAlarms}, {"commits", kAlarmHorizon}}},
                     {"commits", report.commits},
                     {"older_commits", report.older_commits},
                     {"findings", OrderedJson::array()},
                     {"series", OrderedJson::array()}};
    for (const Trend& trend : report.trends) {
        for (const Finding& finding : trend.findings) {
            root["findings"].push_back(finding_json(root["series"].size(), trend.series, finding));
        }
        root["series"].push_back(series_json(trend));
    }
    return json_document(root);
}

}  // namespace opscope::profiler

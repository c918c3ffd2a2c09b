// The plots are SVG, and a point is a link to its comparison, which the style shows as the target.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "profiler/history/history_report.h"
#include "profiler/history/history_words.h"
#include "profiler/report/markup.h"
#include "profiler/resources.h"

namespace opscope::profiler {
namespace {

constexpr std::string_view kHistoryStyle = R"css(
svg { display: block; width: 100%; margin-top: 8px; font-size: 12px; }
svg text { fill: var(--faint); }
svg .title { fill: var(--text); font-weight: 600; }
svg .grid { stroke: var(--line); }
svg rect { fill: var(--tone); opacity: 0.22; }
svg polyline { fill: none; stroke: var(--neutral); stroke-width: 1.25; }
svg circle { fill: var(--tone, var(--neutral)); stroke: transparent; stroke-width: 6; }
svg circle.switch { fill: var(--page); stroke: var(--tone, var(--neutral)); stroke-width: 1.5; }
svg a:hover circle, svg a:focus circle { stroke: var(--text); stroke-width: 2; }
td:last-child { white-space: normal; }
.point { display: none; }
.point:target {
  display: block; position: fixed; right: 16px; bottom: 16px; max-width: 560px; padding: 12px 16px;
  border: 1px solid var(--neutral); background: var(--panel); overflow-wrap: anywhere;
}
.point a { float: right; margin-left: 16px; }
)css";

constexpr double kPlotLeft = 64;
constexpr double kPlotRight = 1180;
constexpr double kPlotTop = 28;
constexpr double kPlotBottom = 176;
constexpr size_t kMostOperatorPlots = 12;

std::string_view tone_of(const Finding& finding) {
    return name_of(finding.verdict());
}

class CoursePicture {
public:
    CoursePicture(const Trend& trend, size_t index, const Course& course)
        : trend_(&trend), course_(&course), index_(index) {
        std::vector<double> values;
        for (const std::optional<double>& level : course.levels) {
            if (level) {
                values.push_back(plotted(trend.series, course, *level));
            }
        }
        if (trend.series.is_paired) {
            values.insert(values.end(), {-1.0, 1.0});  // so that noise looks as small as it is
        }
        const auto [least, most] = std::ranges::minmax(values);
        const double span = std::max({most - least, 0.02 * std::abs(most), 1e-6});
        low_ = least - 0.05 * span;
        high_ = least + 1.05 * span;
    }

    [[nodiscard]] std::string svg() const {
        const std::string title = markup_text(course_title(trend_->series, *course_));
        return fmt::format(R"(<svg viewBox="0 0 1200 204" role="group" aria-label="{0}">)"
                           R"(<text class="title" x="0" y="14">{0}</text>{1}{2}{3}</svg>)"
                           "\n",
                           title, axes(), bands(), points());
    }

private:
    [[nodiscard]] double x_of(double commit) const {
        return std::lerp(kPlotLeft, kPlotRight, (commit - 0.5) / trend_->series.length());
    }

    [[nodiscard]] double y_of(double value) const {
        return std::lerp(kPlotBottom, kPlotTop, (value - low_) / (high_ - low_));
    }

    [[nodiscard]] std::string axes() const {
        const Series& series = trend_->series;
        std::string text;
        const double power = std::pow(10, std::floor(std::log10(high_ - low_)));
        const double powers = (high_ - low_) / power;
        double step = 2 * power;
        for (const double factor : {1.0, 0.5, 0.2}) {
            step = powers < 7 * factor ? factor * power : step;
        }
        for (int i = 0; (std::ceil(low_ / step) + i) * step <= high_; ++i) {
            const double value = (std::ceil(low_ / step) + i) * step;
            text +=
                fmt::format(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                            R"(<text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
                            kPlotLeft, y_of(value), kPlotRight, kPlotLeft - 8, value + 0.0);
        }
        const int stride = (series.length() + 7) / 8;
        for (int commit = (stride + 1) / 2; commit <= series.length() - stride / 3;
             commit += stride) {
            text += fmt::format(R"(<text x="{:.1f}" y="199" text-anchor="middle">{}</text>)",
                                x_of(commit),
                                markup_text(commit_words(series.commits[commit]).substr(0, 20)));
        }
        return text;
    }

    [[nodiscard]] std::string bands() const {
        std::string text;
        for (const Finding& finding : trend_->findings) {
            if (concerns(finding, *course_)) {
                const double left = x_of(finding.change.first - 0.5);
                text += fmt::format(
                    R"(<rect class="{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>)",
                    tone_of(finding), left, kPlotTop, x_of(finding.change.last + 0.5) - left,
                    kPlotBottom - kPlotTop);
            }
        }
        return text;
    }

    [[nodiscard]] std::string points() const {
        const Series& series = trend_->series;
        std::string line;
        std::string dots;
        for (size_t i = 0; i < series.points.size(); ++i) {
            if (!course_->levels[i]) {
                continue;
            }
            const int commit = series.points[i].commit;
            const double value = plotted(series, *course_, *course_->levels[i]);
            const auto finding = std::ranges::find_if(trend_->findings, [&](const Finding& other) {
                return concerns(other, *course_) && other.change.overlaps({commit, commit});
            });
            line += fmt::format("{:.1f},{:.1f} ", x_of(commit), y_of(value));
            dots += fmt::format(
                R"(<a href="#p{}-{}"><circle class="{} {}" cx="{:.1f}" cy="{:.1f}" r="{}">)"
                R"(<title>{}: {:.4g}</title></circle></a>)",
                index_, i, finding == trend_->findings.end() ? "" : tone_of(*finding),
                i > 0 && series.points[i].machine != series.points[i - 1].machine ? "switch" : "",
                x_of(commit), y_of(value), series.length() > 100 ? 2 : 3.5,
                markup_text(commit_words(series.commits[commit])), value);
        }
        return fmt::format(R"(<polyline points="{}"/>{})", line, dots);
    }

    const Trend* trend_;
    const Course* course_;
    size_t index_;  // of the trend
    double low_ = 0;
    double high_ = 1;
};

std::string findings_html(const Trend& trend) {
    const WordTable table = findings_table(trend);
    std::string text;
    for (size_t row = 0; row < table.rows.size(); ++row) {
        text += fmt::format(R"(<tr class="{}">)", row == 0 ? "" : tone_of(trend.findings[row - 1]));
        for (size_t i = 0; i < table.rows[row].size(); ++i) {
            text +=
                fmt::format("<{0}{1}>{2}</{0}>", row == 0 ? "th" : "td",
                            i == 3 ? R"( class="judged")" : "", markup_text(table.rows[row][i]));
        }
        text += "</tr>\n";
    }
    return trend.findings.empty() ? ""
                                  : R"(<div class="scroll"><table>)" + text + "</table></div>\n";
}

std::string trend_html(const Trend& trend, size_t index) {
    std::string text = "<section><h3>" + markup_text(trend.series.title) + "</h3>\n";
    for (const std::string& note : series_notes(trend.series)) {
        text += R"(<p class="faint">)" + markup_text(note) + "</p>\n";
    }
    text += findings_html(trend);
    std::string folded;
    size_t operators = 0;
    for (const Course* course : courses_by_interest(trend)) {
        const bool is_operator = course->quantity == Quantity::Operator;
        const bool has_finding = std::ranges::any_of(
            trend.findings, [&](const Finding& finding) { return concerns(finding, *course); });
        operators += is_operator ? 1 : 0;
        if (!is_operator || operators <= kMostOperatorPlots) {
            const bool shows =
                course->quantity == Quantity::Time || (has_finding && operators <= 2);
            (shows ? text : folded) += CoursePicture(trend, index, *course).svg();
        }
    }
    if (!folded.empty()) {
        text += "<details><summary>More plots</summary>\n" + folded + "</details>\n";
    }
    for (size_t i = 0; i < trend.series.points.size(); ++i) {
        const std::vector<std::string> lines = point_lines(trend.series.points[i]);
        text += fmt::format(R"(<div class="point" id="p{}-{}"><a href="#none">Close</a><b>{}</b>)",
                            index, i, markup_text(lines[0]));
        for (const std::string& line : std::span(lines).subspan(1)) {
            text += "<br>" + markup_text(line);
        }
        text += "</div>\n";
    }
    return text + "</section>\n";
}

}  // namespace

std::string history_html(const HistoryReport& report) {
    std::string body;
    for (size_t i = 0; i < report.trends.size(); ++i) {
        body += trend_html(report.trends[i], i);
    }
    return fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Opscope history</title>
<style>
{}{}</style>
</head>
<body>
<div class="verdict {}"><h2>{}</h2>{}</div>
{}<footer>A point shows its comparison. A hollow one is the first on another machine.
Opscope {}</footer>
</body>
</html>
)html",
                       report_files()[1].text, kHistoryStyle,
                       has_recent_regression(report, SIZE_MAX) ? "slower" : "same",
                       history_headline(report), false_alarm_words(report), body, OPSCOPE_VERSION);
}

}  // namespace opscope::profiler

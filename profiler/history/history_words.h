// A history in words, which the command line, the page and the window share.
#pragma once

#include "profiler/history/trends.h"
#include "profiler/report/report_tables.h"

namespace opscope::profiler {

/// A hash is cut to ten digits.
std::string commit_words(const std::string& commit);

/// "time", "peak memory", or the name of a metric or an operator.
std::string quantity_words(Quantity quantity, const std::string& name);

/// "3 regressions, and 1 other change, in 200 commits."
std::string history_headline(const HistoryReport& report);
/// How often a finding is a false alarm.
std::string false_alarm_words(const HistoryReport& report);

/// "40 commits, each against its parent, on 3 machines", and what limits the series.
std::vector<std::string> series_notes(const Series& series);

/// "a1b2c3", or "a1b2c3 to d4e5f6 (12 commits)".
std::string place_words(const Series& series, const Change& change);
/// "2.1% slower (1.6–2.6%)"
std::string finding_words(const Finding& finding);
/// "conv2 (1.2 ms more, 1.31×), ..."
std::string culprit_words(const Finding& finding);
/// A line for each finding.
WordTable findings_table(const Trend& trend);

/// "time: change in %", with the unit of `plotted`.
std::string course_title(const Series& series, const Course& course);
/// A level in the unit that people read: percent, milliseconds, MiB, points or decibels.
double plotted(const Series& series, const Course& course, double level);
/// Whether the finding is to be marked on that course.
bool concerns(const Finding& finding, const Course& course);
/// The operators come last, those with the largest changes first.
std::vector<const Course*> courses_by_interest(const Trend& trend);

/// A point's own comparison: its commit, its machine, its total, and the operators that moved most.
std::vector<std::string> point_lines(const HistoryPoint& point);

}  // namespace opscope::profiler

// What a history shows: the course of each quantity, and the commits at which it changed.
#pragma once

#include <memory>

#include "profiler/history/changes.h"
#include "profiler/history/series.h"
#include "profiler/statistics/statistics.h"

namespace opscope::profiler {

/// In the order in which they are shown.
enum class Quantity : uint8_t { Time, Memory, Score, Sqnr, Outputs, Operator };

/// As `Reading::kind` has it.
std::string_view name_of(Quantity quantity);

struct HistoryChoice {
    double tolerance = 0.01;      ///< the smallest change in time that matters
    std::optional<double> drift;  ///< between unpaired recordings, until the history shows less
    size_t last = 500;            ///< commits
};

/// The chance that an unchanged history has any finding, over `kAlarmHorizon` commits.
inline constexpr double kFalseAlarms = 0.05;

/// One quantity through a series. Its values are logarithms for time and memory, and for an
/// operator shares of the whole run's time.
struct Course {
    Quantity quantity = Quantity::Time;
    std::string name;  ///< of the metric or the operator
    /// For each point. Paired ones are chained, and start from 0.
    std::vector<std::optional<double>> levels;
};

struct OperatorChange {
    std::string name;
    std::string type;
    double share = 0;  ///< of the whole run's time
    double before_ms = 0;
    double change_ms = 0;
};

struct Finding {
    Quantity quantity = Quantity::Time;  ///< `Operator` where the total shows no change
    std::string name;
    Change change;  ///< in the units of its `Course`
    bool is_worse = false;
    std::vector<OperatorChange> operators;  ///< the largest first

    /// For its colour. Operators that only trade time are neither worse nor better.
    [[nodiscard]] Verdict verdict() const {
        const Verdict otherwise = quantity == Quantity::Operator ? Verdict::Same : Verdict::Faster;
        return is_worse ? Verdict::Slower : otherwise;
    }
};

struct Trend {
    Series series;
    std::vector<Course> courses;    ///< of the operators, only those that a finding names
    std::vector<Finding> findings;  ///< in the order of their commits
};

struct HistoryReport {
    std::shared_ptr<const std::vector<storage::HistoryEntry>> entries;
    HistoryChoice choice;
    std::vector<std::string> commits;  ///< those that were looked at, in order
    size_t older_commits = 0;
    std::vector<Trend> trends;
};

HistoryReport analyze_history(std::vector<storage::HistoryEntry> entries,
                              const HistoryChoice& choice);

/// Whether a change for the worse reaches into the last `count` commits.
bool has_recent_regression(const HistoryReport& report, size_t count);

}  // namespace opscope::profiler

// A history: one quantity of one series over the commits, and what was found in it.
#pragma once

#include <QWidget>

#include "common/files.h"
#include "profiler/history/trends.h"
#include "views/workspace/jobs.h"

class QComboBox;
class QLabel;

namespace opscope::views {

class Notes;
class Plot;
class Table;

class HistoryPage : public QWidget {
    Q_OBJECT

public:
    explicit HistoryPage(Jobs& jobs);

    /// Returns at once. If the file cannot be read, what was open stays open.
    void open(const fs::path& path, const profiler::HistoryChoice& choice, Job::Failure on_failure);
    void close_history();
    /// Empty while none is open.
    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] const profiler::HistoryChoice& choice() const { return report_->choice; }
    /// Whether it is a profile that this page has taken out of a history.
    [[nodiscard]] bool has_unpacked(const fs::path& profile) const;

Q_SIGNALS:
    void history_changed();
    /// The profile lasts as long as this page.
    void comparison_wanted(const QString& profile,
                           const opscope::storage::Measurement& measurement);

private:
    [[nodiscard]] const profiler::Trend* trend() const;
    void show_report();
    void show_trend();
    void show_course();
    void show_finding(int finding);
    void open_point(const profiler::HistoryPoint& point);

    fs::path path_;
    std::shared_ptr<const profiler::HistoryReport> report_;
    std::shared_ptr<const TemporaryFolder> unpacked_;
    int unpacked_count_ = 0;
    Job reading_;
    Job unpacking_;
    QLabel* headline_;
    QComboBox* series_;
    QComboBox* course_;
    Notes* notes_;
    Plot* plot_;
    Table* findings_;
};

}  // namespace opscope::views

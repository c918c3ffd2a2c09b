// Two builds side by side: the choice of them, the verdict, the table, the timelines and details.
#pragma once

#include <QWidget>
#include <vector>

#include "profiler/report/report.h"

class QComboBox;
class QLabel;
class QPlainTextEdit;

namespace opscope::views {

class Details;
class OperatorTable;
class Timeline;
struct Track;

class CompareView : public QWidget {
    Q_OBJECT

public:
    /// Throws if `choice` names a build that is not there, or no file holds any.
    CompareView(std::vector<profiler::OpenProfile> files, const profiler::ReportChoice& choice,
                QWidget* parent = nullptr);

private:
    struct Entry {
        const profiler::OpenProfile* file = nullptr;
        profiler::Side side;
    };

    void list_builds();
    void choose_first_pair(const profiler::ReportChoice& choice);
    QLayout* make_choosers();
    QWidget* make_panes();
    [[nodiscard]] std::vector<const Entry*> chosen() const;
    [[nodiscard]] Track track_of(const Entry& entry, bool is_baseline) const;
    void show_choice();
    void show_runs();
    void show_row(int row);

    std::vector<profiler::OpenProfile> files_;
    std::vector<Entry> entries_;
    QComboBox* baseline_;
    QComboBox* candidate_;
    QComboBox* run_;
    QLabel* subject_;
    QLabel* verdict_;
    QPlainTextEdit* notes_;
    OperatorTable* table_;
    Details* details_;
    Timeline* timeline_;
};

}  // namespace opscope::views

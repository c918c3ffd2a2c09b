// The timeline with its controls: the choice of run, the search, and the summary below.
#pragma once

#include "views/timeline/event_tables.h"
#include "views/workspace/view.h"

class QComboBox;
class QLineEdit;
class QSpinBox;

namespace opscope::views {

class Table;
class TimelineCanvas;

class TimelineView : public View {
    Q_OBJECT

public:
    explicit TimelineView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    void choose_run();
    void show_runs(ShownRuns runs);
    void show_range(std::optional<Span> range);
    void show_event(size_t side, storage::EventId id);
    void search();
    void step(int by);
    [[nodiscard]] Job::Failure on_failure();

    ShownRuns runs_;
    SearchResult result_;
    int position_ = -1;  ///< among what the search found
    Job table_job_;
    Job search_job_;
    QComboBox* run_;
    QSpinBox* number_;
    QLineEdit* search_;
    QLabel* found_;
    TimelineCanvas* canvas_;
    QLabel* heading_;
    Table* table_;
};

}  // namespace opscope::views

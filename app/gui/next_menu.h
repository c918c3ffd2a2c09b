// The menu of what to do next: explain, tune, keep in f32, extract.
#pragma once

#include <QMenu>

#include "app/gui/follow_ups.h"

namespace opscope::gui {

class NextMenu : public QMenu {
public:
    using TakePath = std::function<void(const QString&)>;

    /// `open` gets each profile that a task records, and `saved` each other file.
    NextMenu(views::Workspace& workspace, TakePath open, TakePath saved, QWidget* window);

    /// Those that act on the selected rows, for a table's own menu.
    [[nodiscard]] const QList<QAction*>& row_actions() const { return row_actions_; }

    /// A profile holds no paths, so the window keeps those of its own recordings.
    void remember(const QString& profile, const profiler::RecordRequest& request, bool is_remote);
    void tune();

private:
    using MakeDialog = views::TaskDialog* (*)(const FollowUp&, QWidget*);

    struct Recorded {
        profiler::Experiment experiment;
        bool is_remote = false;
        fs::file_time_type time;  // of the profile, which something else may replace
    };

    QAction* add_follow_up(const QString& title, MakeDialog make, bool of_selection, bool records);
    [[nodiscard]] const Recorded* recorded() const;
    void show_dialog(views::TaskDialog* dialog, bool records, bool tunes = false);

    views::Workspace& workspace_;
    TakePath open_;
    TakePath saved_;
    QList<QAction*> row_actions_;
    std::map<fs::path, Recorded> recorded_;
};

}  // namespace opscope::gui

// File > Add to a history, which does what `opscope history add` does.
#pragma once

#include <QAction>

#include "views/workspace/workspace.h"

namespace opscope::gui {

class HistoryAdding : public QAction {
public:
    HistoryAdding(views::Workspace& workspace, QWidget* window,
                  std::function<void(const QString& history)> on_added);

private:
    void ask_for_commit(const QString& history);
    void add(const QString& history, const fs::path& profile, const QString& commit);

    views::Workspace& workspace_;
    QWidget* window_;
    std::function<void(const QString&)> on_added_;
    views::Job job_;
};

}  // namespace opscope::gui

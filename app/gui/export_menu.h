// File > Export: reports of what shows, and copies of the profile for other people and tools.
#pragma once

#include <QMenu>

#include "views/widgets/dialogs.h"
#include "views/workspace/workspace.h"

namespace opscope::gui {

class ExportMenu : public QMenu {
    Q_OBJECT

public:
    /// A report is of the chosen pair, or of every comparison while `shows_everything` says so.
    ExportMenu(views::Workspace& workspace, std::function<bool()> shows_everything,
               QWidget* window);

Q_SIGNALS:
    void exported(const QString& path);

private:
    void add_form(const QString& title, const std::vector<views::FileKind>& kinds, bool is_report);
    void write(const QString& path, bool is_report);

    views::Workspace& workspace_;
    std::function<bool()> shows_everything_;
    QAction* anonymize_ = nullptr;
    std::vector<std::unique_ptr<views::Job>> jobs_;  ///< one each, since no export replaces another
};

}  // namespace opscope::gui

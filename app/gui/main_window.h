// The application's window: menus, the start page, and the open profiles.
#pragma once

#include <QMainWindow>

#include "profiler/report/report.h"

namespace opscope::gui {

class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    MainWindow();

    /// Throws, and leaves the window as it was, if a file cannot be read.
    void open(const QStringList& paths, const profiler::ReportChoice& choice = {});

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* make_start_page(const QList<QAction*>& actions);
    void open_or_explain(const QStringList& paths);
    void choose_profiles(const QStringList& kept);
    void record();

    QStringList paths_;
};

}  // namespace opscope::gui

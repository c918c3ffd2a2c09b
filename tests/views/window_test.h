// Drives the window with mouse and key events.
#pragma once

#include <QDialog>
#include <memory>

#include "app/gui/main_window.h"

class WindowTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void init();
    void cleanup();
    void shows_the_verdict_and_the_largest_change();
    void choosing_builds_changes_every_view();
    void the_table_sorts_by_number_and_filters();
    void bars_point_the_way_of_the_change();
    void the_timeline_selects_zooms_and_pans();
    void names_stay_plain_text();
    void a_bad_file_leaves_the_window_as_it_was();
    void the_dialog_explains_mistakes();
    void the_dialog_records_and_opens();
    void cancel_keeps_the_finished_trials();

private:  // NOLINT(readability-redundant-access-specifiers): what follows is no slot
    [[nodiscard]] QString path(const char* name) const;
    QDialog* open_dialog(const QString& builds);

    std::unique_ptr<opscope::TemporaryFolder> folder_;
    std::unique_ptr<opscope::gui::MainWindow> window_;
};

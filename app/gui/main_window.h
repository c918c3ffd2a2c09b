// The application's window: menus, the start page, the open profiles, and what is remembered.
#pragma once

#include <QMainWindow>
#include <memory>

#include "storage/history/history.h"
#include "views/workspace/workspace.h"

class QLabel;
class QPushButton;
class QSettings;
class QStackedWidget;

namespace opscope::views {
class HistoryPage;
class ProfilePage;
class RecordDialog;
class StartPage;
}  // namespace opscope::views

namespace opscope::gui {

class NextMenu;

class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    /// Without `settings`, nothing is remembered.
    explicit MainWindow(std::unique_ptr<QSettings> settings);
    MainWindow(const MainWindow&) = delete;
    MainWindow& operator=(const MainWindow&) = delete;
    ~MainWindow() override;

    /// Returns at once. A history comes alone. If a file cannot be read, the window stays as it
    /// was, and a dialog says why unless `on_failure` is given.
    void open(const QStringList& paths, const profiler::ReportChoice& choice = {},
              views::Job::Failure on_failure = {});
    /// Handles events until all work has ended and everything has its place.
    void wait_until_drawn();

    [[nodiscard]] views::Workspace& workspace() { return workspace_; }
    [[nodiscard]] views::ProfilePage& page() const { return *page_; }

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    void add_file_menu();
    void add_view_menu();
    void add_next_menu();
    void add_help_menu();
    void tell_saved(const QString& path);
    QAction* needing_profile(QAction* action);
    void add_busy_bar();
    void restore_layout();
    void add_history_page();
    void open_point(const QString& profile, const storage::Measurement& measurement);
    void close_what_shows();
    void show_files();
    void choose_files(bool beside_the_open);
    void choose_sides();
    void choose_drift();
    void reload();
    void record(const std::function<views::RecordDialog*()>& make);
    void record_models(const QStringList& models);
    [[nodiscard]] QStringList open_paths() const;
    [[nodiscard]] QVariant remembered(const QString& key, const QVariant& otherwise = {}) const;
    void remember(const QString& key, const QVariant& value);

    std::unique_ptr<QSettings> settings_;
    views::Workspace workspace_;
    QStackedWidget* pages_;
    views::StartPage* start_;
    views::ProfilePage* page_;
    views::HistoryPage* history_;
    QPushButton* back_;  ///< to the history
    QLabel* news_;
    NextMenu* next_ = nullptr;
    QAction* history_adding_ = nullptr;
    QAction* history_action_ = nullptr;
    QList<QAction*> file_actions_;  ///< which need a profile or a history
    QList<QAction*> profile_actions_;
    std::optional<storage::Measurement> wanted_;  ///< of the history's profile that is being opened
};

}  // namespace opscope::gui

// Records on another thread, with intervals that narrow as it goes, and a cancel that keeps what is
// finished.
#pragma once

#include <QDialog>

#include "profiler/recording/recorder.h"
#include "views/workspace/jobs.h"

class QPlainTextEdit;
class QProgressBar;
class QPushButton;

namespace opscope::views {

class Notes;
class Plot;
class RecordForm;

class RecordDialog : public QDialog {
    Q_OBJECT

public:
    /// What does the work, in place of an ordinary recording.
    using Runner = std::function<profiler::RecordOutcome(
        const profiler::RecordRequest&, const std::atomic<bool>& cancel,
        const std::function<void(const profiler::Progress&)>& on_progress)>;

    /// Asks with the form, which it takes over.
    RecordDialog(RecordForm* form, QWidget* parent);
    /// Starts at once. `command` is the command line that would do the same.
    RecordDialog(const QString& title, const QString& about, const QStringList& command,
                 profiler::RecordRequest request, QWidget* parent, Runner runner = {});
    RecordDialog(const RecordDialog&) = delete;
    RecordDialog& operator=(const RecordDialog&) = delete;
    ~RecordDialog() override;

    /// Stops a recording that is running, and otherwise closes the dialog.
    void reject() override;
    /// The one that was last started.
    [[nodiscard]] const profiler::RecordRequest& request() const { return request_; }
    [[nodiscard]] bool is_remote() const;

Q_SIGNALS:
    /// Also after a cancel, if any trial was finished.
    void recorded(const QString& path);

private:
    RecordDialog(QWidget* head, RecordForm* form, QWidget* parent);

    void check_form();
    void confirm_and_start();
    void start(profiler::RecordRequest request);
    void set_running(bool running);
    void show_progress(const profiler::Progress& progress, double tolerance);
    void conclude(const profiler::RecordOutcome& outcome);

    std::atomic<bool> cancel_{false};
    Jobs jobs_;  ///< its own, so that no busy bar animates while it measures
    Job job_{jobs_};
    RecordForm* form_;
    Runner runner_;
    profiler::RecordRequest request_;
    QString cut_short_;  ///< the command of a recording elsewhere that can be resumed
    QPlainTextEdit* command_;
    QProgressBar* bar_;
    Plot* intervals_;
    Notes* status_;
    QPushButton* record_;
    QPushButton* cancel_button_;
};

}  // namespace opscope::views

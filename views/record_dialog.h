// Asks what to record, and records it on a thread of its own, with progress and cancel.
#pragma once

#include <QDialog>
#include <atomic>
#include <optional>
#include <thread>

#include "profiler/recording/recorder.h"

class QComboBox;
class QDoubleSpinBox;
class QFormLayout;
class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QProgressBar;
class QPushButton;

namespace opscope::views {

class RecordDialog : public QDialog {
    Q_OBJECT

public:
    /// `models` are offered by name, beside files.
    explicit RecordDialog(const QStringList& models, QWidget* parent = nullptr);
    RecordDialog(const RecordDialog&) = delete;
    RecordDialog& operator=(const RecordDialog&) = delete;
    ~RecordDialog() override;

    /// Stops a recording that is running, and otherwise closes the dialog.
    void reject() override;

Q_SIGNALS:
    /// Also after a cancel, if any trial was finished.
    void recorded(const QString& path);

private:
    void add_path_row(QFormLayout* form, const QString& title, QWidget* field, QLineEdit* text,
                      const QString& filter);
    [[nodiscard]] profiler::RecordRequest read_request() const;
    void start();
    void set_running(bool running);
    void show_progress(const profiler::Progress& progress);
    void conclude(const std::optional<profiler::RecordOutcome>& outcome, const QString& error);

    QWidget* form_;
    QComboBox* model_;
    QPlainTextEdit* builds_;
    QLineEdit* shapes_;
    QLineEdit* dims_;
    QLineEdit* data_;
    QLineEdit* calibration_;
    QDoubleSpinBox* seconds_;
    QLineEdit* output_;
    QProgressBar* bar_;
    QLabel* status_;
    QPushButton* record_;
    QPushButton* cancel_button_;
    std::atomic<bool> cancel_{false};
    std::thread thread_;
};

}  // namespace opscope::views

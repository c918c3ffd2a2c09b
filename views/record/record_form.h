// Asks what `opscope record` asks, and can say it as a request or as a command line.
#pragma once

#include "profiler/remote/place.h"
#include "views/record/build_editor.h"

class QCheckBox;
class QDoubleSpinBox;
class QFormLayout;

namespace opscope::views {

class GenerationEditor;
class InputsEditor;
class TrainingEditor;

/// What the engine offers, of which the views know nothing themselves.
struct RecordOffers {
    QStringList models;
    std::vector<BuildKey> keys;
};

/// Words as a POSIX shell would read them back.
QString shell_line(const QStringList& words);

class RecordForm : public QWidget {
    Q_OBJECT

public:
    /// A second of the `models` becomes the candidate's own.
    RecordForm(RecordOffers offers, const QStringList& models);

    /// These two throw if a field is not valid.
    [[nodiscard]] profiler::RecordRequest request() const;
    [[nodiscard]] profiler::Place place() const;
    [[nodiscard]] QStringList command() const;
    void stop_reading();

Q_SIGNALS:
    void changed();

private:
    void add_path_row(QFormLayout& form, const QString& title, QWidget* widget, QLineEdit* field,
                      const QString& filter);
    QLayout* time_row();
    void read_model();
    void show_work(QFormLayout& form);
    [[nodiscard]] QString model() const;
    [[nodiscard]] double usual_seconds() const;

    QComboBox* model_;
    InputsEditor* inputs_;
    BuildEditor* builds_;
    TrainingEditor* training_;
    GenerationEditor* generation_;
    QLineEdit* prompt_;
    QLineEdit* data_;
    QLineEdit* calibration_;
    QLineEdit* labels_;
    QDoubleSpinBox* seconds_;
    QCheckBox* all_the_time_;
    QCheckBox* latency_only_;
    QLineEdit* place_;
    QLineEdit* output_;
    bool generates_ = false;
};

}  // namespace opscope::views

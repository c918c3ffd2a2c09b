#include "views/record/record_form.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDir>
#include <QDoubleSpinBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QTimer>

#include "common/error.h"
#include "profiler/report/next_step.h"
#include "profiler/request/demo.h"
#include "views/record/generation_editor.h"
#include "views/record/inputs_editor.h"
#include "views/record/training_editor.h"
#include "views/style/text.h"
#include "views/widgets/dialogs.h"

namespace opscope::views {
namespace {

std::vector<std::string> strings(const QStringList& texts) {
    std::vector<std::string> result;
    for (const QString& text : texts) {
        result.push_back(text.toStdString());
    }
    return result;
}

// No shell is there to expand it.
QString path_in(const QLineEdit& field) {
    const QString text = field.text().trimmed();
    return text.startsWith("~/") ? QDir::homePath() + text.mid(1) : text;
}

QString free_name() {
    QString path = QDir::current().filePath("recording.opscope");
    for (int number = 2; QFileInfo::exists(path); ++number) {
        path = QDir::current().filePath(QString("recording-%1.opscope").arg(number));
    }
    return path;
}

}  // namespace

QString shell_line(const QStringList& words) {
    return qs(profiler::shell_line(strings(words)));
}

RecordForm::RecordForm(RecordOffers offers, const QStringList& models)
    : model_(named<QComboBox>("model")),
      inputs_(new InputsEditor),
      builds_(new BuildEditor(std::move(offers.keys))),
      training_(new TrainingEditor),
      generation_(new GenerationEditor),
      prompt_(named<QLineEdit>("prompt")),
      data_(named<QLineEdit>("data")),
      calibration_(named<QLineEdit>("calibration")),
      labels_(named<QLineEdit>("labels")),
      seconds_(named<QDoubleSpinBox>("seconds")),
      all_the_time_(named<QCheckBox>("allTheTime")),
      latency_only_(named<QCheckBox>("latencyOnly")),
      place_(named<QLineEdit>("place")),
      output_(named<QLineEdit>("output")) {
    model_->setEditable(true);
    model_->setCompleter(nullptr);
    model_->addItems(offers.models);
    const auto model_at = [](const QString& path) {
        return qs(profiler::model_at(path.toStdString()));
    };
    model_->setCurrentText(model_at(models.value(0, profiler::kDemoModel)));
    if (models.size() > 1) {
        builds_->compare_with_model(model_at(models[1]));
    }
    prompt_->setPlaceholderText(tr("Optional; without it, the prompt is seeded"));
    data_->setPlaceholderText(tr("Optional; without it, inputs are generated"));
    calibration_->setPlaceholderText(tr("Optional; sets the ranges of int8 builds"));
    labels_->setPlaceholderText(tr("Optional; scores each build on the input data"));
    seconds_->setRange(0.1, 86'400);
    seconds_->setDecimals(1);
    seconds_->setValue(profiler::Experiment{}.seconds);
    seconds_->setSuffix(tr(" s"));
    seconds_->setToolTip(
        tr("For each size. A longer time gives narrower intervals; eight trials always run."));
    seconds_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    place_->setPlaceholderText(tr("This machine; or ssh://HOST, or slurm"));
    output_->setText(free_name());

    const QString arrays = tr("NumPy files (*.npy *.npz)");
    auto* form = new QFormLayout(this);
    form->setContentsMargins({});
    form->setHorizontalSpacing(14);
    form->setVerticalSpacing(8);
    add_path_row(*form, tr("Model"), model_, model_->lineEdit(), model_filter());
    form->addRow(tr("Inputs"), inputs_);
    form->addRow(tr("Builds"), builds_);
    form->addRow(tr("Measure"), training_);
    form->addRow(tr("Tokens"), generation_);
    add_path_row(*form, tr("Prompt text"), prompt_, prompt_, tr("Text (*.txt);;All files (*)"));
    add_path_row(*form, tr("Input data"), data_, data_, arrays);
    add_path_row(*form, tr("Calibration data"), calibration_, calibration_, arrays);
    add_path_row(*form, tr("Labels"), labels_, labels_, arrays);
    form->addRow(tr("Measuring time"), time_row());
    form->addRow(tr("Record on"), place_);
    add_path_row(*form, tr("Save as"), output_, output_, {});

    auto* pause = new QTimer(this);
    pause->setSingleShot(true);
    pause->setInterval(300);
    connect(model_, &QComboBox::currentTextChanged, pause, qOverload<>(&QTimer::start));
    connect(pause, &QTimer::timeout, this, [this] {
        if (isVisible()) {
            read_model();
        }
    });
    connect(place_, &QLineEdit::textChanged, this, &RecordForm::changed);
    connect(inputs_, &InputsEditor::changed, this, &RecordForm::changed);
    connect(builds_, &BuildEditor::changed, this, &RecordForm::changed);
    connect(generation_, &GenerationEditor::changed, this, &RecordForm::changed);
    connect(training_, &TrainingEditor::changed, this, [this, form] {
        show_work(*form);
        Q_EMIT changed();
    });
    show_work(*form);
    connect(seconds_, &QDoubleSpinBox::valueChanged, this, &RecordForm::changed);
    read_model();
}

void RecordForm::read_model() {
    if (profiler::is_language_folder(model().toStdString())) {
        training_->choose_generation();
    }
    inputs_->inspect(model());
}

void RecordForm::add_path_row(QFormLayout& form, const QString& title, QWidget* widget,
                              QLineEdit* field, const QString& filter) {
    auto* browse = new QPushButton(tr("Browse…"));
    browse->setAutoDefault(false);
    connect(browse, &QPushButton::clicked, this, [=, this] {
        if (field == output_) {
            ask_where_to_save(this, title, "recording", {{tr("Profile"), "opscope"}},
                              [field](const QString& path) { field->setText(path); });
        } else {
            ask_what_to_open(this, title, filter, false,
                             [field](const QStringList& paths) { field->setText(paths.front()); });
        }
    });
    connect(field, &QLineEdit::textChanged, this, &RecordForm::changed);
    auto* row = new QHBoxLayout;
    row->setSpacing(6);
    row->addWidget(widget, 1);
    row->addWidget(browse);
    form.addRow(title, row);
}

QLayout* RecordForm::time_row() {
    all_the_time_->setText(tr("Use all the time"));
    all_the_time_->setToolTip(tr("Go on even once the verdict is clear"));
    latency_only_->setText(tr("Latency only"));
    latency_only_->setToolTip(tr("Leave out operators and accuracy"));
    auto* row = new QHBoxLayout;
    row->setSpacing(14);
    row->addWidget(seconds_);
    for (QCheckBox* box : {all_the_time_, latency_only_}) {
        row->addWidget(box);
        connect(box, &QCheckBox::toggled, this, &RecordForm::changed);
    }
    row->addStretch();
    return row;
}

// A generation has rows of its own, in place of those that do not apply to it.
void RecordForm::show_work(QFormLayout& form) {
    const bool is_untouched = seconds_->value() == usual_seconds();
    if (std::exchange(generates_, training_->generates()) != training_->generates()) {
        builds_->suit_work(generates_);
    }
    if (is_untouched) {
        seconds_->setValue(usual_seconds());
    }
    const auto is_in = [&](int row, const QWidget* widget) {
        QLayoutItem* field = form.itemAt(row, QFormLayout::FieldRole);
        return field->widget() == widget ||
               (field->layout() != nullptr && field->layout()->indexOf(widget) >= 0);
    };
    for (int row = 0; row < form.rowCount(); ++row) {
        if (is_in(row, generation_) || is_in(row, prompt_)) {
            form.setRowVisible(row, generates_);
        } else if (is_in(row, inputs_) || is_in(row, calibration_) || is_in(row, labels_)) {
            form.setRowVisible(row, !generates_);
        }
    }
}

double RecordForm::usual_seconds() const {
    return generates_ ? profiler::kGenerationSeconds : profiler::Experiment{}.seconds;
}

QString RecordForm::model() const {
    return path_in(*model_->lineEdit());
}

void RecordForm::stop_reading() {
    inputs_->stop();
}

profiler::RecordRequest RecordForm::request() const {
    require(!model().isEmpty(), "choose a model");
    require(!path_in(*output_).isEmpty(), "choose a file for the profile");
    profiler::Experiment experiment{.models = {model().toStdString()},
                                    .builds = profiler::parse_builds(strings(builds_->builds()), 0),
                                    .shapes = strings(inputs_->shapes()),
                                    .sweep = profiler::parse_sweep(strings(inputs_->dims())),
                                    .data = path_in(*data_).toStdString(),
                                    .calibration_data = path_in(*calibration_).toStdString(),
                                    .labels = path_in(*labels_).toStdString(),
                                    .seconds = seconds_->value(),
                                    .training = training_->settings()};
    if (generates_) {
        const std::string counts = generation_->prompt_tokens().toStdString();
        experiment.sweep = profiler::parse_sweep(
            counts.empty() ? std::vector<std::string>{}
                           : std::vector{profiler::kPromptTokensDim + ("=" + counts)});
        experiment.shapes = {};
        experiment.calibration_data = experiment.labels = {};
        experiment.generation = {generation_->new_tokens(), path_in(*prompt_).toStdString()};
    }
    experiment.check();
    require(experiment.labels.empty() || !latency_only_->isChecked(),
            "labels score the accuracy, which \"Latency only\" leaves out");
    return {.experiments = {experiment},
            .latency_only = latency_only_->isChecked(),
            .stops_early = !all_the_time_->isChecked(),
            .output = path_in(*output_).toStdString()};
}

profiler::Place RecordForm::place() const {
    return profiler::parse_place(place_->text().toStdString());
}

QStringList RecordForm::command() const {
    QStringList words{"opscope", "record", model().startsWith('-') ? "./" + model() : model()};
    const auto add = [&](const char* flag, const QStringList& values) {
        for (const QString& value : values) {
            if (!value.isEmpty()) {
                words << flag << value;
            }
        }
    };
    add("--build", builds_->builds());
    if (generates_) {
        add("--generate", {QString::number(generation_->new_tokens())});
        add("--prompt-tokens", {generation_->prompt_tokens()});
        add("--prompt-file", {path_in(*prompt_)});
    } else {
        add("--dim", inputs_->dims());
        add("--shape", inputs_->shapes());
    }
    if (const auto settings = training_->settings()) {
        words << "--train";
        for (const auto& [key, value] : *settings) {
            words << "--" + qs(key) << qs(value);
        }
    }
    add("--data", {path_in(*data_)});
    if (!generates_) {
        add("--calibrate", {path_in(*calibration_)});
        add("--labels", {path_in(*labels_)});
    }
    if (seconds_->value() != usual_seconds()) {
        add("--seconds", {QString::number(seconds_->value())});
    }
    if (all_the_time_->isChecked()) {
        words << "--no-early-stop";
    }
    if (latency_only_->isChecked()) {
        words << "--latency-only";
    }
    add("--on", {place_->text().trimmed()});
    add("-o", {path_in(*output_)});
    return words;
}

}  // namespace opscope::views

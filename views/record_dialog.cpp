#include "views/record_dialog.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QDialogButtonBox>
#include <QDir>
#include <QDoubleSpinBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QMessageBox>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>

#include "common/error.h"
#include "common/text.h"
#include "profiler/recording/demo.h"
#include "views/style.h"

namespace opscope::views {
namespace {

constexpr int kBarSteps = 1000;

template <typename Widget>
Widget* named(const char* name) {
    auto* widget = new Widget;
    widget->setObjectName(name);
    return widget;
}

std::vector<std::string> pieces(const QString& text, std::string_view separators) {
    std::vector<std::string> result = split(text.toStdString(), separators);
    std::erase_if(result, [](const std::string& piece) { return trim(piece).empty(); });
    return result;
}

QString free_name() {
    QString path = QDir::current().filePath("recording.opscope");
    for (int number = 2; QFileInfo::exists(path); ++number) {
        path = QDir::current().filePath(QString("recording-%1.opscope").arg(number));
    }
    return path;
}

}  // namespace

RecordDialog::RecordDialog(const QStringList& models, QWidget* parent)
    : QDialog(parent),
      form_(new QWidget),
      model_(named<QComboBox>("model")),
      builds_(named<QPlainTextEdit>("builds")),
      shapes_(named<QLineEdit>("shapes")),
      dims_(named<QLineEdit>("dims")),
      data_(named<QLineEdit>("data")),
      calibration_(named<QLineEdit>("calibration")),
      seconds_(named<QDoubleSpinBox>("seconds")),
      output_(named<QLineEdit>("output")),
      bar_(named<QProgressBar>("progress")),
      status_(plain_label("status")),
      record_(named<QPushButton>("record")),
      cancel_button_(named<QPushButton>("cancel")) {
    setWindowTitle(tr("Record a profile"));
    setMinimumWidth(88 * fontMetrics().averageCharWidth());
    model_->setEditable(true);
    model_->addItems(models);
    model_->setCurrentText(profiler::kDemoModel);
    builds_->setPlainText(qs(join(profiler::demo_builds(), "\n")));
    builds_->setTabChangesFocus(true);
    builds_->setFixedHeight(6 * fontMetrics().lineSpacing());
    shapes_->setPlaceholderText(tr("Optional, as images=1x3x224x224"));
    dims_->setPlaceholderText(tr("Optional, as batch=1,8 sequence=128"));
    data_->setPlaceholderText(tr("Optional; without it, inputs are generated"));
    calibration_->setPlaceholderText(tr("Optional; sets the int8 ranges"));
    seconds_->setRange(0.1, 86'400);
    seconds_->setDecimals(1);
    seconds_->setValue(profiler::Experiment{}.seconds);
    seconds_->setSuffix(tr(" s"));
    output_->setText(free_name());
    bar_->setRange(0, kBarSteps);
    auto* keys = plain_label("keys");
    keys->setText(
        tr("One on each line, as NAME:key=value,key=value. The first is the baseline. Keys: %1.")
            .arg(qs(join(profiler::build_keys(), ", "))));

    auto* form = new QFormLayout(form_);
    form->setContentsMargins({});
    add_path_row(form, tr("Model"), model_, model_->lineEdit(),
                 tr("Models (*.onnx *-symbol.json *.params)"));
    form->addRow(tr("Builds"), builds_);
    form->addRow(QString(), keys);
    form->addRow(tr("Input shapes"), shapes_);
    form->addRow(tr("Open dimensions"), dims_);
    add_path_row(form, tr("Input data"), data_, data_, tr("NumPy files (*.npy *.npz)"));
    add_path_row(form, tr("Calibration data"), calibration_, calibration_,
                 tr("NumPy files (*.npy *.npz)"));
    form->addRow(tr("Measuring time"), seconds_);
    add_path_row(form, tr("Save as"), output_, output_, tr("Profiles (*.opscope)"));

    auto* buttons = new QDialogButtonBox;
    record_->setText(tr("&Record"));
    buttons->addButton(record_, QDialogButtonBox::AcceptRole);
    buttons->addButton(cancel_button_, QDialogButtonBox::RejectRole);
    connect(buttons, &QDialogButtonBox::accepted, this, &RecordDialog::start);
    connect(buttons, &QDialogButtonBox::rejected, this, &RecordDialog::reject);

    status_->setAlignment(Qt::AlignTop);
    status_->setMinimumHeight(4 * fontMetrics().lineSpacing());
    auto* layout = new QVBoxLayout(this);
    layout->addWidget(form_);
    layout->addWidget(bar_);
    layout->addWidget(status_, 1);
    layout->addWidget(buttons);
    record_->setDefault(true);
    set_running(false);
}

RecordDialog::~RecordDialog() {
    cancel_ = true;
    if (thread_.joinable()) {
        thread_.join();
    }
}

void RecordDialog::add_path_row(QFormLayout* form, const QString& title, QWidget* field,
                                QLineEdit* text, const QString& filter) {
    auto* browse = new QPushButton(tr("Browse…"));
    browse->setAutoDefault(false);
    connect(browse, &QPushButton::clicked, this, [=, this] {
        const QString filters = filter + ";;" + tr("All files (*)");
        const QString path =
            text == output_
                ? QFileDialog::getSaveFileName(this, title, text->text(), filters, nullptr,
                                               QFileDialog::DontConfirmOverwrite)
                : QFileDialog::getOpenFileName(this, title, {}, filters);
        if (!path.isEmpty()) {
            text->setText(path);
        }
    });
    auto* row = new QHBoxLayout;
    row->addWidget(field, 1);
    row->addWidget(browse);
    form->addRow(title, row);
}

profiler::RecordRequest RecordDialog::read_request() const {
    require(!model_->currentText().isEmpty(), "choose a model");
    require(!output_->text().isEmpty(), "choose a file for the profile");
    return {
        .experiments = {{.models = {model_->currentText().toStdString()},
                         .builds = profiler::parse_builds(pieces(builds_->toPlainText(), "\n"), 0),
                         .shapes = pieces(shapes_->text(), " "),
                         .sweep = profiler::parse_sweep(pieces(dims_->text(), " ")),
                         .data = data_->text().toStdString(),
                         .calibration_data = calibration_->text().toStdString(),
                         .seconds = seconds_->value()}},
        .output = output_->text().toStdString()};
}

void RecordDialog::start() {
    profiler::RecordRequest request;
    try {
        request = read_request();
    } catch (const InputError& error) {
        status_->setText(tr("Cannot record: %1").arg(qs(error.what())));
        return;
    }
    if (QFileInfo::exists(output_->text())) {
        QMessageBox question(QMessageBox::Question, windowTitle(),
                             tr("%1 exists. Replace it?").arg(output_->text()),
                             QMessageBox::Yes | QMessageBox::No, this);
        question.setTextFormat(Qt::PlainText);
        question.setDefaultButton(QMessageBox::No);
        if (question.exec() != QMessageBox::Yes) {
            return;
        }
        request.force = true;
    }
    cancel_ = false;
    set_running(true);
    thread_ = std::thread([this, request] {
        const auto post = [this](const auto& work) {
            QMetaObject::invokeMethod(this, work, Qt::QueuedConnection);
        };
        try {
            const profiler::RecordOutcome outcome =
                profiler::record(request, cancel_, [&](const profiler::Progress& progress) {
                    post([this, progress] { show_progress(progress); });
                });
            post([this, outcome] { conclude(outcome, {}); });
        } catch (const std::exception& error) {
            post([this, message = qs(error.what())] { conclude({}, message); });
        }
    });
}

void RecordDialog::set_running(bool running) {
    form_->setEnabled(!running);
    record_->setEnabled(!running);
    bar_->setVisible(running);
    bar_->setValue(0);
    status_->clear();
    cancel_button_->setText(running ? tr("Cancel") : tr("Close"));
    cancel_button_->setToolTip(running ? tr("Stops, and keeps the finished trials") : QString());
}

void RecordDialog::show_progress(const profiler::Progress& progress) {
    bar_->setValue(static_cast<int>(progress.fraction * kBarSteps));
    std::string text = progress.stage;
    for (const std::string& interval : progress.intervals) {
        text += "\n" + interval + ", provisional";
    }
    status_->setText(qs(text));
}

void RecordDialog::conclude(const std::optional<profiler::RecordOutcome>& outcome,
                            const QString& error) {
    thread_.join();
    set_running(false);
    if (!outcome) {
        status_->setText(tr("Not recorded: %1").arg(error));
        return;
    }
    Q_EMIT recorded(qs(outcome->path.string()));
    if (outcome->failures.empty()) {
        accept();
    } else {  // only here can the worker's own words be read
        status_->setText(tr("Recorded in part: %1").arg(qs(join(outcome->failures, "\n"))));
    }
}

void RecordDialog::reject() {
    if (thread_.joinable()) {
        cancel_ = true;
    } else {
        QDialog::reject();
    }
}

}  // namespace opscope::views

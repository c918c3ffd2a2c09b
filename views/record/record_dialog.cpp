#include "views/record/record_dialog.h"

#include <QBoxLayout>
#include <QClipboard>
#include <QFontDatabase>
#include <QGuiApplication>
#include <QLabel>
#include <QPainter>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>

#include "common/error.h"
#include "common/text.h"
#include "profiler/report/wording.h"
#include "views/plot/axes.h"
#include "views/plot/plot.h"
#include "views/plot/ratio_scale.h"
#include "views/record/record_form.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/widgets/dialogs.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

constexpr int kBarSteps = 1000;

Plot::Draw intervals_drawing(const profiler::Progress& progress, double tolerance) {
    RatioScale scale(tolerance);
    for (const auto& [name, estimate] : progress.estimates) {
        scale.include(estimate);
    }
    return [estimates = progress.estimates, scale](QPainter& painter, const QRectF& bounds,
                                                   Plot& plot) {
        if (estimates.empty()) {
            return draw_empty(
                painter, bounds,
                QObject::tr("Intervals against the baseline appear from the second trial."));
        }
        const double top =
            draw_heading(painter, bounds, QObject::tr("Against the baseline, provisional"));
        const double each =
            std::min((bounds.bottom() - top) / static_cast<double>(estimates.size() + 1), 30.0);
        const double names = bounds.width() * 0.16;
        const double words = bounds.width() * 0.34;
        QRectF bar(bounds.left() + names + 12, top, bounds.width() - names - words - 28, each);
        for (const auto& [name, estimate] : estimates) {
            const QString text = qs(profiler::ratio_words(estimate));
            draw_text(painter, {bounds.left(), bar.top(), names, each}, qs(name), theme().text);
            scale.draw(painter, bar, estimate);
            draw_text(painter, {bounds.right() - words, bar.top(), words, each}, text,
                      theme().text);
            plot.add_mark({bar, [line = qs(name) + ": " + text] { return line; }});
            bar.translate(0, each);
        }
        draw_text(painter, bar, QObject::tr("faster"), theme().muted);
        draw_text(painter, bar, QObject::tr("slower"), theme().muted, Qt::AlignRight);
    };
}

QPushButton* button(const char* name, const QString& text) {
    auto* made = named<QPushButton>(name);
    made->setText(text);
    made->setAutoDefault(false);
    return made;
}

}  // namespace

RecordDialog::RecordDialog(QWidget* head, RecordForm* form, QWidget* parent)
    : QDialog(parent),
      form_(form),
      command_(named<QPlainTextEdit>("command")),
      bar_(named<QProgressBar>("progress")),
      intervals_(new Plot("intervals")),
      status_(new Notes("status", 5)),
      record_(button("record", tr("&Record"))),
      cancel_button_(button("cancel", {})) {
    setWindowTitle(tr("Record a profile"));
    command_->setReadOnly(true);
    command_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    command_->setFixedHeight(3 * command_->fontMetrics().lineSpacing() + 20);
    command_->setToolTip(tr("The command line that does the same"));
    command_->setFocusPolicy(Qt::ClickFocus);
    bar_->setRange(0, kBarSteps);
    bar_->setTextVisible(false);
    intervals_->setFixedHeight(11 * fontMetrics().height());
    record_->setProperty("primary", true);
    record_->setDefault(true);
    QPushButton* copy = button("copyCommand", tr("Copy the command"));
    auto* buttons = new QHBoxLayout;
    buttons->addWidget(copy);
    buttons->addStretch();
    buttons->addWidget(cancel_button_);
    buttons->addWidget(record_);
    auto* layout = new QVBoxLayout(this);
    layout->setSizeConstraint(QLayout::SetFixedSize);
    layout->addStrut(112 * fontMetrics().averageCharWidth());
    layout->setContentsMargins(16, 16, 16, 14);
    layout->setSpacing(10);
    for (QWidget* part : std::array<QWidget*, 5>{head, command_, intervals_, bar_, status_}) {
        layout->addWidget(part);
    }
    layout->addLayout(buttons);
    connect(copy, &QPushButton::clicked, this,
            [this] { QGuiApplication::clipboard()->setText(command_->toPlainText()); });
    connect(record_, &QPushButton::clicked, this, &RecordDialog::confirm_and_start);
    connect(cancel_button_, &QPushButton::clicked, this, &RecordDialog::reject);
    set_running(false);
}

RecordDialog::RecordDialog(RecordForm* form, QWidget* parent) : RecordDialog(form, form, parent) {
    connect(form, &RecordForm::changed, this, &RecordDialog::check_form);
    check_form();
}

RecordDialog::RecordDialog(const QString& title, const QString& about, const QStringList& command,
                           profiler::RecordRequest request, QWidget* parent, Runner runner)
    : RecordDialog(under(heading_label("title", title, 1.2), hint_label("about", about)), nullptr,
                   parent) {
    command_->setPlainText(shell_line(command));
    if (command.size() <= 3) {
        command_->setFixedHeight(command_->fontMetrics().lineSpacing() + 20);
    }
    runner_ = std::move(runner);
    start(std::move(request));
}

RecordDialog::~RecordDialog() {
    cancel_ = true;
}

void RecordDialog::check_form() {
    if (job_.running()) {
        return;
    }
    command_->setPlainText(shell_line(form_->command()));
    QStringList mistakes;
    try {
        std::ignore = form_->request();
        std::ignore = form_->place();
    } catch (const InputError& error) {
        mistakes << "⚠ " + qs(error.what());
    }
    status_->set_lines(mistakes);
    record_->setEnabled(mistakes.isEmpty());
}

void RecordDialog::confirm_and_start() {
    profiler::RecordRequest request = form_->request();
    // What a lost connection left on the host is taken up.
    request.resume = command_->toPlainText() == cut_short_;
    std::error_code ignored;
    if (!fs::exists(request.output, ignored)) {
        return start(std::move(request));
    }
    request.force = true;
    if (request.resume) {  // the file is its own, or the user has already agreed to replace it
        return start(std::move(request));
    }
    ask_whether(this, windowTitle(), tr("%1 exists. Replace it?").arg(qs(request.output.string())),
                [this, request] { start(request); });
}

// The work may use the dialog, whose jobs wait for it before they let the dialog go.
void RecordDialog::start(profiler::RecordRequest request) {
    cancel_ = false;
    request_ = request;
    set_running(true);
    show_progress({.stage = "starting"}, request.tolerance);
    job_.start(
        [this, request = std::move(request), runner = runner_,
         place = form_ == nullptr ? profiler::Place{} : form_->place()](const auto&) -> Job::Show {
            const auto post = [&](const profiler::Progress& progress) {
                jobs_.post([this, progress, tolerance = request.tolerance] {
                    show_progress(progress, tolerance);
                });
            };
            return [this, outcome = runner ? runner(request, cancel_, post)
                                           : profiler::record_on(place, request, cancel_, post)] {
                conclude(outcome);
            };
        },
        [this](const std::exception_ptr& failure) {
            set_running(false);
            QStringList lines{tr("⚠ Not recorded: %1").arg(message_of(failure))};
            const bool can_resume = is_remote() && lines[0].contains("--resume");
            cut_short_ = can_resume ? command_->toPlainText() : QString();
            if (can_resume) {
                lines << tr("Record goes on with it, as --resume does.");
            }
            status_->set_lines(lines);
        });
}

void RecordDialog::set_running(bool running) {
    if (form_ != nullptr) {
        form_->setVisible(!running);
        if (running) {
            form_->stop_reading();
        }
    }
    record_->setVisible(!running && form_ != nullptr);
    bar_->setVisible(running);
    intervals_->setVisible(running);
    cancel_button_->setText(running ? tr("Stop, and keep what is finished") : tr("Close"));
}

void RecordDialog::show_progress(const profiler::Progress& progress, double tolerance) {
    if (!progress.warning.empty()) {
        return status_->set_lines({"⚠ " + qs(progress.warning)});
    }
    bar_->setValue(static_cast<int>(progress.fraction * kBarSteps));
    status_->set_lines({qs(profiler::stage_words(progress.stage, progress.seconds_left))});
    intervals_->set_drawing(intervals_drawing(progress, tolerance));
}

bool RecordDialog::is_remote() const {
    return form_ != nullptr && form_->place().kind != profiler::Place::Kind::Here;
}

void RecordDialog::conclude(const profiler::RecordOutcome& outcome) {
    set_running(false);
    Q_EMIT recorded(qs(outcome.path.string()));
    if (outcome.failures.empty()) {
        accept();
    } else {  // only here can the worker's own words be read
        status_->set_lines({tr("⚠ Recorded in part: %1").arg(qs(join(outcome.failures, "\n")))});
    }
}

void RecordDialog::reject() {
    if (job_.running()) {
        cancel_ = true;
    } else {
        QDialog::reject();
    }
}

}  // namespace opscope::views

#include "views/record/task_dialog.h"

#include <QComboBox>
#include <QDialogButtonBox>
#include <QDir>
#include <QFileInfo>
#include <QFontDatabase>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>

#include "common/error.h"
#include "views/record/record_form.h"
#include "views/style/text.h"
#include "views/widgets/dialogs.h"
#include "views/widgets/notes.h"

namespace opscope::views {

TaskDialog::TaskDialog(const QString& title, const QString& about, std::vector<TaskField> fields,
                       Plan plan, QWidget* parent)
    : QDialog(parent),
      fields_(std::move(fields)),
      plan_(std::move(plan)),
      command_(named<QPlainTextEdit>("taskCommand")),
      mistake_(new Notes("taskMistake", 3)),
      start_(named<QPushButton>("startTask")) {
    setWindowTitle(title);
    setAttribute(Qt::WA_DeleteOnClose);
    command_->setReadOnly(true);
    command_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    command_->setFixedHeight(4 * command_->fontMetrics().lineSpacing() + 20);
    command_->setToolTip(tr("The command line that does the same"));
    command_->setFocusPolicy(Qt::ClickFocus);
    start_->setText(tr("&Start"));
    start_->setProperty("primary", true);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    buttons->addButton(start_, QDialogButtonBox::AcceptRole);
    start_->setDefault(true);
    auto* form = new QFormLayout;
    auto* layout = new QVBoxLayout(this);
    layout->addStrut(104 * fontMetrics().averageCharWidth());
    layout->setContentsMargins(16, 16, 16, 14);
    layout->setSpacing(10);
    layout->addWidget(hint_label("taskAbout", about));
    layout->addLayout(form);
    layout->addWidget(command_);
    layout->addWidget(mistake_);
    layout->addWidget(buttons);
    for (const TaskField& field : fields_) {
        add_field(*form, field);
    }
    findChild<QLineEdit*>(fields_.at(0).key)->setFocus();
    connect(buttons, &QDialogButtonBox::accepted, this, &TaskDialog::confirm);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    check();
}

void TaskDialog::add_field(QFormLayout& form, const TaskField& field) {
    if (field.kind == TaskField::Kind::Choice) {
        auto* box = named<QComboBox>(field.key);
        for (const auto& [words, value] : field.options) {
            box->addItem(words, value);
        }
        connect(box, &QComboBox::currentIndexChanged, this, &TaskDialog::check);
        return form.addRow(field.title, box);
    }
    auto* line = named<QLineEdit>(field.key);
    line->setMaxLength(INT_MAX);
    line->setText(field.value);
    line->setPlaceholderText(field.hint);
    connect(line, &QLineEdit::textChanged, this, &TaskDialog::check);
    auto* row = new QHBoxLayout;
    row->addWidget(line, 1);
    form.addRow(field.title, row);
    if (field.kind == TaskField::Kind::Text) {
        return;
    }
    auto* browse = new QPushButton(tr("Browse…"));
    browse->setAutoDefault(false);
    row->addWidget(browse);
    connect(browse, &QPushButton::clicked, this, [this, field, line] {
        const auto& [kind, pattern] = field.options.at(0);
        if (field.kind == TaskField::Kind::OutputFile) {
            ask_where_to_save(this, field.title, QFileInfo(line->text()).baseName(),
                              {{kind, pattern}},
                              [line](const QString& path) { line->setText(path); });
        } else {
            ask_what_to_open(this, field.title, kind + " (" + pattern + ")", /*several=*/false,
                             [line](const QStringList& paths) { line->setText(paths.front()); });
        }
    });
}

TaskValues TaskDialog::values() const {
    TaskValues values;
    for (const TaskField& field : fields_) {
        QString text = field.kind == TaskField::Kind::Choice
                           ? findChild<QComboBox*>(field.key)->currentData().toString()
                           : findChild<QLineEdit*>(field.key)->text().trimmed();
        if (field.kind != TaskField::Kind::Text && text.startsWith("~/")) {
            text.replace(0, 1, QDir::homePath());
        }
        values[field.key] = text.toStdString();
    }
    return values;
}

void TaskDialog::check() {
    QStringList mistakes;
    try {
        command_->setPlainText(shell_line(plan_(values()).command));
    } catch (const InputError& error) {
        command_->clear();
        mistakes << "⚠ " + qs(error.what());
    }
    mistake_->set_lines(mistakes);
    start_->setEnabled(mistakes.isEmpty());
}

void TaskDialog::confirm() {
    const TaskValues given = values();
    QStringList existing;
    for (const TaskField& field : fields_) {
        if (field.kind == TaskField::Kind::OutputFile &&
            QFileInfo::exists(qs(given.at(field.key)))) {
            existing << qs(given.at(field.key));
        }
    }
    Task task = plan_(given);
    if (existing.isEmpty()) {
        return run(std::move(task));
    }
    task.request.force = true;
    ask_whether(this, windowTitle(), tr("Replace %1?").arg(existing.join(tr(" and "))),
                [this, task] { run(task); });
}

// This dialog stays below, so that a failure loses none of its settings.
void TaskDialog::run(Task task) {
    auto* running = new RecordDialog(windowTitle(), {}, task.command, task.request, this,
                                     std::move(task.runner));
    running->setAttribute(Qt::WA_DeleteOnClose);
    running->setWindowTitle(windowTitle());
    connect(running, &RecordDialog::recorded, this,
            [this, request = task.request](const QString& path) { on_done(path, request); });
    connect(running, &QDialog::accepted, this, &QDialog::accept);
    running->open();
}

}  // namespace opscope::views

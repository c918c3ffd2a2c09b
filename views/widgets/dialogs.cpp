#include "views/widgets/dialogs.h"

#include <QFileDialog>
#include <QMessageBox>

namespace opscope::views {
namespace {

QMessageBox* open_box(QMessageBox::Icon icon, QWidget* parent, const QString& title,
                      const QString& text, QMessageBox::StandardButtons buttons) {
    auto* box = new QMessageBox(icon, title, {}, buttons, parent);
    box->setTextFormat(Qt::PlainText);
    box->setText(text);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
    return box;
}

}  // namespace

void explain(QWidget* parent, const QString& title, const QString& text) {
    open_box(QMessageBox::Warning, parent, title, text, QMessageBox::Ok);
}

void ask_whether(QWidget* parent, const QString& title, const QString& question,
                 std::function<void()> agreed) {
    QMessageBox* box = open_box(QMessageBox::Question, parent, title, question,
                                QMessageBox::Yes | QMessageBox::No);
    box->setDefaultButton(QMessageBox::No);
    QObject::connect(box, &QDialog::finished, parent, [box, agreed = std::move(agreed)] {
        if (box->standardButton(box->clickedButton()) == QMessageBox::Yes) {
            agreed();
        }
    });
}

void ask_where_to_save(QWidget* parent, const QString& title, const QString& name,
                       const std::vector<FileKind>& kinds,
                       std::function<void(const QString&)> chosen) {
    auto* dialog = new QFileDialog(parent, title);
    QStringList filters;
    for (const FileKind& kind : kinds) {
        filters << kind.title + " (*." + kind.suffix + ")";
    }
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setNameFilters(filters);
    dialog->setDefaultSuffix(kinds.front().suffix);
    dialog->selectFile(name + "." + kinds.front().suffix);
    QObject::connect(dialog, &QFileDialog::filterSelected, dialog, [=](const QString& filter) {
        dialog->setDefaultSuffix(kinds[std::max<qsizetype>(filters.indexOf(filter), 0)].suffix);
    });
    QObject::connect(dialog, &QFileDialog::fileSelected, parent, std::move(chosen));
    dialog->open();
}

QString model_filter() {
    return QObject::tr("Models (*.onnx *-symbol.json *.params *.py *.pt2)");
}

void ask_what_to_open(QWidget* parent, const QString& title, const QString& filter, bool several,
                      std::function<void(const QStringList&)> chosen) {
    auto* dialog = new QFileDialog(parent, title, {}, filter + ";;" + QObject::tr("All files (*)"));
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setFileMode(several ? QFileDialog::ExistingFiles : QFileDialog::ExistingFile);
    QObject::connect(dialog, &QFileDialog::filesSelected, parent, std::move(chosen));
    dialog->open();
}

}  // namespace opscope::views

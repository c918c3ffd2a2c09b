#include "app/gui/history_adding.h"

#include <QFileDialog>
#include <QInputDialog>

#include "common/text.h"
#include "profiler/history/measurements.h"
#include "views/style/text.h"
#include "views/widgets/dialogs.h"

namespace opscope::gui {

HistoryAdding::HistoryAdding(views::Workspace& workspace, QWidget* window,
                             std::function<void(const QString& history)> on_added)
    : QAction(tr("Add to a &history…"), window),
      workspace_(workspace),
      window_(window),
      on_added_(std::move(on_added)),
      job_(workspace.jobs()) {
    connect(this, &QAction::triggered, this, [this] {
        auto* dialog = new QFileDialog(window_, tr("A history, new or existing"), {},
                                       tr("Histories (*.history *.db)"));
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        dialog->setAcceptMode(QFileDialog::AcceptSave);
        dialog->setOption(QFileDialog::DontConfirmOverwrite);  // nothing in it is replaced
        dialog->setDefaultSuffix("history");
        connect(dialog, &QFileDialog::fileSelected, this, &HistoryAdding::ask_for_commit);
        dialog->open();
    });
}

void HistoryAdding::ask_for_commit(const QString& history) {
    if (!workspace_.pairing()) {
        return;
    }
    const profiler::OpenProfile& file = *workspace_.pairing()->sides.back().entry.file;
    auto* dialog = new QInputDialog(window_);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(tr("Add to a history"));
    dialog->setLabelText(tr("The commit or the version that this profile measured:"));
    if (file.profile.recording.contains("commit")) {
        dialog->setTextValue(views::qs(file.profile.recording.at("commit")));
    }
    connect(dialog, &QInputDialog::textValueSelected, this,
            [this, history, profile = file.source](const QString& commit) {
                add(history, profile, commit);
            });
    dialog->open();
}

void HistoryAdding::add(const QString& history, const fs::path& profile, const QString& commit) {
    setEnabled(false);  // a second job would drop this one
    job_.start(
        [this, history, profile, commit](const auto&) -> views::Job::Show {
            std::vector<std::string> warnings;
            profiler::add_profile(
                {history.toStdString(), profile, {.commit = commit.toStdString()}}, warnings);
            return [this, history, warnings] {
                setEnabled(workspace_.pairing() != nullptr);
                on_added_(history);
                if (!warnings.empty()) {
                    views::explain(window_, tr("Added, with warnings"),
                                   views::qs(join(warnings, "\n")));
                }
            };
        },
        [this](const std::exception_ptr& failure) {
            setEnabled(workspace_.pairing() != nullptr);
            views::explain(window_, tr("Cannot add to the history"), views::message_of(failure));
        });
}

}  // namespace opscope::gui

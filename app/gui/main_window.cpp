#include "app/gui/main_window.h"

#include <QBoxLayout>
#include <QDropEvent>
#include <QFileDialog>
#include <QLabel>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QPushButton>

#include "engine/zoo/zoo.h"
#include "views/compare_view.h"
#include "views/record_dialog.h"
#include "views/style.h"

namespace opscope::gui {

MainWindow::MainWindow() {
    setWindowTitle("Opscope");
    setAcceptDrops(true);
    resize(1360, 860);
    QMenu* menu = menuBar()->addMenu(tr("&File"));
    QAction* recording = menu->addAction(tr("&Record…"), QKeySequence(Qt::CTRL | Qt::Key_R), this,
                                         &MainWindow::record);
    QAction* opening =
        menu->addAction(tr("&Open…"), QKeySequence::Open, this, [this] { choose_profiles({}); });
    menu->addAction(tr("&Add a profile to compare with…"), this,
                    [this] { choose_profiles(paths_); });
    menu->addSeparator();
    menu->addAction(tr("&Quit"), QKeySequence(Qt::CTRL | Qt::Key_Q), this, &QWidget::close);
    setCentralWidget(make_start_page({recording, opening}));
}

QWidget* MainWindow::make_start_page(const QList<QAction*>& actions) {
    auto* page = new QWidget;
    auto* title = new QLabel(tr("Did this change make my model slower?"));
    QFont large = font();
    large.setPointSizeF(large.pointSizeF() * 2);
    title->setFont(large);
    auto* buttons = new QHBoxLayout;
    buttons->addStretch();
    for (QAction* action : actions) {
        auto* button = new QPushButton(action->text());
        connect(button, &QPushButton::clicked, action, &QAction::trigger);
        buttons->addWidget(button);
    }
    buttons->addStretch();
    auto* layout = new QVBoxLayout(page);
    layout->setSpacing(16);
    layout->addStretch();
    layout->addWidget(title, 0, Qt::AlignCenter);
    layout->addWidget(
        new QLabel(tr("Record builds of a model side by side, open a profile, or drop one here.")),
        0, Qt::AlignCenter);
    layout->addLayout(buttons);
    layout->addStretch();
    return page;
}

void MainWindow::open(const QStringList& paths, const profiler::ReportChoice& choice) {
    std::vector<profiler::OpenProfile> files;
    QStringList names;
    for (const QString& path : paths) {
        files.push_back(
            profiler::open_profile(fs::absolute(path.toStdString()).lexically_normal()));
        names << QFileInfo(path).fileName();
    }
    setCentralWidget(new views::CompareView(std::move(files), choice));
    paths_ = paths;
    setWindowTitle(names.join(", ") + " — Opscope");
}

void MainWindow::open_or_explain(const QStringList& paths) {
    try {
        open(paths);
    } catch (const std::exception& error) {
        auto* box = new QMessageBox(QMessageBox::Warning, tr("Cannot open"),
                                    views::qs(error.what()), QMessageBox::Ok, this);
        box->setTextFormat(Qt::PlainText);
        box->setAttribute(Qt::WA_DeleteOnClose);
        box->open();
    }
}

void MainWindow::choose_profiles(const QStringList& kept) {
    const QStringList chosen = QFileDialog::getOpenFileNames(
        this, tr("Open profiles"), {}, tr("Profiles (*.opscope);;All files (*)"));
    if (!chosen.isEmpty()) {
        open_or_explain(kept + chosen);
    }
}

void MainWindow::record() {
    QStringList models;
    for (const engine::ZooEntry& entry : engine::zoo_entries()) {
        models << views::qs(engine::kZooPrefix) + views::qs(entry.name);
    }
    auto* dialog = new views::RecordDialog(models, this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &views::RecordDialog::recorded, this,
            [this](const QString& path) { open_or_explain({path}); });
    dialog->open();
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(event->mimeData()->hasUrls() &&
                       event->mimeData()->urls().front().isLocalFile());
}

void MainWindow::dropEvent(QDropEvent* event) {
    QStringList paths;
    for (const QUrl& url : event->mimeData()->urls()) {
        paths << url.toLocalFile();
    }
    open_or_explain(paths);
}

}  // namespace opscope::gui

#include "app/gui/main_window.h"

#include <QActionGroup>
#include <QApplication>
#include <QDropEvent>
#include <QFileInfo>
#include <QHBoxLayout>
#include <QInputDialog>
#include <QLabel>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QProgressBar>
#include <QPushButton>
#include <QSettings>
#include <QSplitter>
#include <QStackedWidget>
#include <QTimer>

#include "app/gui/export_menu.h"
#include "app/gui/history_adding.h"
#include "app/gui/next_menu.h"
#include "app/gui/recordings.h"
#include "profiler/report/sides.h"
#include "profiler/request/runtimes.h"
#include "storage/history/store.h"
#include "views/history/history_page.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/table/table.h"
#include "views/widgets/dialogs.h"
#include "views/window/icon.h"
#include "views/window/profile_page.h"
#include "views/window/start_page.h"

namespace opscope::gui {
namespace {

using views::qs;

constexpr int kMostRecent = 6;
constexpr const char* kOpenable =
    "Profiles, traces and histories (*.opscope *.json *.json.gz *.sqlite *.history *.db)";

bool is_model(const QString& path) {
    return path.endsWith(".onnx", Qt::CaseInsensitive) || path.endsWith("-symbol.json") ||
           path.endsWith(".params") || QFileInfo(path).isDir() ||
           profiler::is_program(path.toStdString());
}

void choose_measured(views::Workspace& workspace, const storage::Measurement& measurement) {
    const std::vector<views::Entry>& entries = workspace.pairing()->library->entries();
    const auto place_of = [&](const storage::MeasuredBuild& build) {
        const auto found = std::ranges::find_if(entries, [&](const views::Entry& entry) {
            return entry.model_case->id == measurement.case_id && entry.build->name == build.name;
        });
        return found == entries.end() ? -1 : static_cast<int>(found - entries.begin());
    };
    const views::Choice choice =
        measurement.is_paired()
            ? views::Choice{place_of(measurement.baseline), place_of(measurement.candidate)}
            : views::Choice{place_of(measurement.candidate)};
    if (choice.baseline >= 0 && choice != workspace.pairing()->choice) {
        workspace.choose(choice);
    }
}

}  // namespace

MainWindow::MainWindow(std::unique_ptr<QSettings> settings)
    : settings_(std::move(settings)),
      pages_(new QStackedWidget),
      start_(new views::StartPage(study_offers())),
      page_(new views::ProfilePage(workspace_)),
      history_(new views::HistoryPage(workspace_.jobs())),
      back_(views::named<QPushButton>("backToHistory")),
      news_(views::hint_label("news")) {
    setWindowIcon(views::application_icon());
    setAcceptDrops(true);
    pages_->addWidget(start_);
    add_history_page();
    setCentralWidget(pages_);
    add_file_menu();
    add_view_menu();
    add_next_menu();
    add_help_menu();
    add_busy_bar();
    connect(start_, &views::StartPage::record_wanted, this, [this] { record_models({}); });
    connect(start_, &views::StartPage::demo_wanted, this,
            [this] { record([this] { return demo_recording(this); }); });
    connect(start_, &views::StartPage::study_wanted, this,
            [this](const QString& name) { record([&] { return study_recording(name, this); }); });
    connect(start_, &views::StartPage::open_wanted, this, [this] { choose_files(false); });
    connect(start_, &views::StartPage::file_wanted, this,
            [this](const QString& path) { open({path}); });
    connect(&workspace_, &views::Workspace::files_changed, this, &MainWindow::show_files);
    connect(&workspace_, &views::Workspace::failed, this, [this](const QString& message) {
        views::explain(this, tr("Cannot compare"), message);
    });
    restore_layout();
    show_files();
}

// The children hold jobs of the workspace, and so must go before it.
MainWindow::~MainWindow() {
    qDeleteAll(findChildren<views::RecordDialog*>());
    delete history_adding_;
    delete next_;
    delete pages_;
}

// The profile's page gets a way back, for the comparisons that a history opens.
void MainWindow::add_history_page() {
    back_->setText(tr("← History"));
    back_->setToolTip("Ctrl+H");
    auto* row = new QHBoxLayout;
    row->setContentsMargins(12, 0, 12, 0);
    row->addWidget(back_, 0, Qt::AlignLeft);
    auto* column = new QVBoxLayout(new QWidget);
    column->setContentsMargins({});
    column->setSpacing(0);
    column->addLayout(row);
    column->addWidget(page_);
    pages_->addWidget(column->parentWidget());
    pages_->addWidget(history_);
    connect(back_, &QPushButton::clicked, &workspace_, &views::Workspace::close);
    connect(history_, &views::HistoryPage::history_changed, &workspace_, &views::Workspace::close);
    connect(history_, &views::HistoryPage::comparison_wanted, this, &MainWindow::open_point);
}

void MainWindow::open_point(const QString& profile, const storage::Measurement& measurement) {
    open({profile});
    wanted_ = measurement;
    page_->start_on(views::view_named("compare"));
}

void MainWindow::close_what_shows() {
    workspace_.pairing() ? workspace_.close() : history_->close_history();
}

QAction* MainWindow::needing_profile(QAction* action) {
    profile_actions_ << action;
    return action;
}

void MainWindow::add_file_menu() {
    QMenu* menu = menuBar()->addMenu(tr("&File"));
    menu->addAction(tr("&Record…"), Qt::CTRL | Qt::Key_R, this, [this] { record_models({}); });
    menu->addAction(tr("&Open…"), QKeySequence::Open, this, [this] { choose_files(false); });
    QMenu* recent = menu->addMenu(tr("Open re&cent"));
    connect(menu, &QMenu::aboutToShow, this, [this, recent] {
        recent->clear();
        for (const QString& path : remembered("recent").toStringList()) {
            recent->addAction(views::without_shortcut(path), this, [this, path] { open({path}); });
        }
        recent->setEnabled(!recent->isEmpty());
    });
    needing_profile(menu->addAction(tr("&Add a file to compare with…"),
                                    Qt::CTRL | Qt::SHIFT | Qt::Key_O, this,
                                    [this] { choose_files(true); }));
    menu->addAction(tr("Compare se&veral files a side…"), this, &MainWindow::choose_sides);
    file_actions_ << menu->addAction(tr("Re&load"), Qt::Key_F5, this, &MainWindow::reload);
    auto* exports = new ExportMenu(workspace_, [this] { return page_->shows_overview(); }, this);
    needing_profile(menu->addMenu(exports));
    connect(exports, &ExportMenu::exported, this, &MainWindow::tell_saved);
    history_adding_ =
        new HistoryAdding(workspace_, this, [this](const QString& path) { open({path}); });
    menu->addAction(needing_profile(history_adding_));
    menu->addSeparator();
    file_actions_ << menu->addAction(tr("Clo&se"), Qt::CTRL | Qt::Key_W, this,
                                     &MainWindow::close_what_shows);
    menu->addAction(tr("&Quit"), Qt::CTRL | Qt::Key_Q, this, &QWidget::close);
}

void MainWindow::add_view_menu() {
    QMenu* menu = menuBar()->addMenu(tr("&View"));
    for (int view = 0; view < std::ssize(views::kViewNames); ++view) {
        needing_profile(menu->addAction(views::view_title(view), QString("Ctrl+%1").arg(view + 1),
                                        this, [this, view] { page_->show_view(view); }));
    }
    history_action_ = menu->addAction(tr("&History"), Qt::CTRL | Qt::Key_H, &workspace_,
                                      &views::Workspace::close);
    menu->addSeparator();
    needing_profile(
        menu->addAction(tr("&Find"), QKeySequence::Find, page_, &views::ProfilePage::find));
    needing_profile(menu->addAction(tr("&Swap baseline and candidate"), Qt::CTRL | Qt::Key_T, page_,
                                    &views::ProfilePage::swap_sides));
    needing_profile(menu->addAction(tr("&Allowance for drift…"), this, &MainWindow::choose_drift));
    QAction* details = menu->addAction(tr("&Details"), Qt::CTRL | Qt::Key_D);
    details->setCheckable(true);
    details->setChecked(true);
    connect(details, &QAction::toggled, this, [this](bool shown) {
        page_->show_details(shown);
        remember("details", shown);
    });
    details->setChecked(remembered("details", true).toBool());

    QMenu* themes = menu->addMenu(tr("&Theme"));
    auto* group = new QActionGroup(themes);
    for (const QString& title : {tr("As the &system"), tr("&Light"), tr("&Dark")}) {
        const auto choice = static_cast<int>(group->actions().size());
        QAction* action = group->addAction(themes->addAction(title, this, [this, choice] {
            views::apply_theme(static_cast<views::ThemeChoice>(choice));
            remember("theme", choice);
        }));
        action->setCheckable(true);
        action->setChecked(choice == remembered("theme").toInt());
    }
}

void MainWindow::tell_saved(const QString& path) {
    news_->setText(tr("Saved %1").arg(QFileInfo(path).fileName()));
    QTimer::singleShot(8000, news_, &QLabel::clear);
}

void MainWindow::add_next_menu() {
    next_ = new NextMenu(
        workspace_, [this](const QString& path) { open({path}); },
        [this](const QString& path) { tell_saved(path); }, this);
    menuBar()->addMenu(next_);
    for (const char* table : {"operators", "errors"}) {
        page_->findChild<views::Table*>(table)->addActions(next_->row_actions());
    }
    connect(start_, &views::StartPage::tune_wanted, next_, &NextMenu::tune);
}

void MainWindow::add_help_menu() {
    QMenu* menu = menuBar()->addMenu(tr("&Help"));
    menu->addAction(tr("&Keys and mouse"), Qt::Key_F1, this, [this] {
        QMessageBox::information(
            this, tr("Keys and mouse"),
            tr("<table cellspacing=6>"
               "<tr><td><b>Timeline</b></td><td>W and S, or Ctrl and the wheel, zoom.<br>A and D, "
               "or "
               "Shift and a drag, pan.<br>A drag sums a range; Esc clears it.<br>F fits the "
               "selection; "
               "0 shows all.<br>A click on a track's title folds it.</td></tr>"
               "<tr><td><b>Graph</b></td><td>The same keys zoom and pan.<br>A double click opens "
               "or "
               "closes a module.</td></tr>"
               "<tr><td><b>Tables</b></td><td>Ctrl+C copies as Markdown.<br>Ctrl+Shift+C copies as "
               "CSV.</td></tr>"
               "<tr><td><b>Plots</b></td><td>Ctrl+S saves as PNG or SVG.<br>Ctrl+C "
               "copies.</td></tr>"
               "</table>"));
    });
    menu->addAction(tr("&About Opscope"), this, [this] {
        QMessageBox::about(this, tr("About Opscope"),
                           tr("Opscope %1, a profiler for neural networks.\nIt runs on Qt %2.")
                               .arg(OPSCOPE_VERSION, qVersion()));
    });
}

// Work that ends within a moment shows nothing, or the bar would flicker at every click.
void MainWindow::add_busy_bar() {
    auto* bar = views::named<QProgressBar>("busy");
    bar->setRange(0, 0);
    bar->setFixedWidth(140);
    bar->hide();
    auto* corner = new QHBoxLayout(new QWidget);
    corner->setContentsMargins(0, 0, 12, 0);
    news_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    news_->setWordWrap(false);
    corner->addWidget(news_, 1);
    corner->addWidget(bar);
    corner->parentWidget()->setFixedSize(560, fontMetrics().height() + 4);
    menuBar()->setCornerWidget(corner->parentWidget());
    auto* delay = new QTimer(this);
    delay->setSingleShot(true);
    delay->setInterval(300);
    connect(delay, &QTimer::timeout, bar, &QWidget::show);
    connect(
        &workspace_, &views::Workspace::importing, news_, [this](const QString& name, int percent) {
            news_->setText(
                percent < 100 ? tr("Importing %1: %2%").arg(name, QString::number(percent)) : "");
        });
    connect(&workspace_.jobs(), &views::Jobs::busy_changed, bar, [bar, delay](bool busy) {
        bar->hide();
        busy ? delay->start() : delay->stop();
    });
}

QVariant MainWindow::remembered(const QString& key, const QVariant& otherwise) const {
    return settings_ ? settings_->value(key, otherwise) : otherwise;
}

void MainWindow::remember(const QString& key, const QVariant& value) {
    if (settings_) {
        settings_->setValue(key, value);
    }
}

void MainWindow::restore_layout() {
    resize(1360, 860);
    restoreGeometry(remembered("geometry").toByteArray());
    for (QSplitter* panes : findChildren<QSplitter*>()) {
        panes->restoreState(remembered("panes/" + panes->objectName()).toByteArray());
        connect(panes, &QSplitter::splitterMoved, this,
                [this, panes] { remember("panes/" + panes->objectName(), panes->saveState()); });
    }
}

void MainWindow::closeEvent(QCloseEvent* event) {
    remember("geometry", saveGeometry());
    QMainWindow::closeEvent(event);
}

QStringList MainWindow::open_paths() const {
    QStringList paths;
    if (const auto& pair = workspace_.pairing()) {
        for (const profiler::OpenProfile& file : pair->library->files()) {
            for (const fs::path& source : profiler::sources_of(file)) {
                paths << qs(source.string());
            }
        }
    }
    return paths;
}

void MainWindow::show_files() {
    const bool has_profile = workspace_.pairing() != nullptr;
    const bool has_history = !history_->path().empty();
    QStringList paths = open_paths();
    if (has_history && !has_profile) {
        paths << qs(history_->path().string());
    }
    QStringList recent = paths + remembered("recent").toStringList();
    recent.removeDuplicates();
    recent.removeIf([this](const QString& path) {
        return !QFileInfo::exists(path) || history_->has_unpacked(path.toStdString());
    });
    recent = recent.mid(0, kMostRecent);
    remember("recent", recent);
    start_->set_recent(recent);
    QStringList names;
    for (const QString& path : paths) {
        names << QFileInfo(path).fileName();
    }
    setWindowTitle(names.isEmpty() ? "Opscope" : names.join(", ") + " — Opscope");
    const int without_profile = has_history ? 2 : 0;
    pages_->setCurrentIndex(has_profile ? 1 : without_profile);
    back_->setVisible(has_history);
    history_action_->setEnabled(has_history);
    for (QAction* action : profile_actions_) {
        action->setEnabled(has_profile);
    }
    for (QAction* action : file_actions_) {
        action->setEnabled(!paths.isEmpty());
    }
    if (const auto wanted = std::exchange(wanted_, std::nullopt); wanted && has_profile) {
        choose_measured(workspace_, *wanted);
    }
}

void MainWindow::open(const QStringList& paths, const profiler::ReportChoice& choice,
                      views::Job::Failure on_failure) {
    std::vector<fs::path> files;
    for (const QString& path : paths) {
        files.push_back(fs::absolute(path.toStdString()).lexically_normal());
    }
    if (!on_failure) {
        on_failure = [this](const std::exception_ptr& failure) {
            views::explain(this, tr("Cannot open"), views::message_of(failure));
        };
    }
    wanted_.reset();
    if (files.size() == 1 && storage::is_history(files[0])) {
        return history_->open(files[0], {.drift = choice.drift}, std::move(on_failure));
    }
    workspace_.open(std::move(files), choice, std::move(on_failure));
}

// A result may move a widget, which may ask for more work; hence several calm rounds.
void MainWindow::wait_until_drawn() {
    for (int calm = 0; calm < 3; calm = workspace_.jobs().idle() ? calm + 1 : 0) {
        QApplication::processEvents(workspace_.jobs().idle() ? QEventLoop::AllEvents
                                                             : QEventLoop::WaitForMoreEvents);
    }
}

void MainWindow::choose_files(bool beside_the_open) {
    views::ask_what_to_open(this, tr("Open profiles, traces or a history"), tr(kOpenable),
                            /*several=*/true, [this, beside_the_open](const QStringList& paths) {
                                open(beside_the_open ? open_paths() + paths : paths);
                            });
}

void MainWindow::choose_sides() {
    const QString kinds = tr(kOpenable);
    views::ask_what_to_open(
        this, tr("The baseline's files"), kinds, /*several=*/true,
        [=, this](const QStringList& before) {
            views::ask_what_to_open(
                this, tr("The candidate's files"), kinds, /*several=*/true,
                [=, this](const QStringList& after) {
                    open(before + after, {.baseline_files = static_cast<size_t>(before.size())});
                });
        });
}

void MainWindow::choose_drift() {
    auto* dialog = new QInputDialog(this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(tr("Allowance for drift"));
    dialog->setLabelText(
        tr("By how many percent two files of an unchanged program may differ.\n"
           "It widens the intervals of builds that were not recorded together."));
    dialog->setDoubleRange(0, 1000);
    dialog->setDoubleDecimals(1);
    dialog->setDoubleValue(100 * workspace_.pairing()->comparison.drift);
    connect(dialog, &QInputDialog::doubleValueSelected, this,
            [this](double percent) { workspace_.set_drift(percent / 100); });
    dialog->open();
}

void MainWindow::reload() {
    if (!workspace_.pairing()) {
        return open({qs(history_->path().string())}, {.drift = history_->choice().drift});
    }
    const views::Library& library = *workspace_.pairing()->library;
    const bool pooled = std::ranges::any_of(library.files(),
                                            [](const auto& file) { return file.parts != nullptr; });
    open(open_paths(),
         {.drift = library.drift(),
          .baseline_files = pooled ? profiler::sources_of(library.files().front()).size() : 0});
}

void MainWindow::record(const std::function<views::RecordDialog*()>& make) {
    try {
        views::RecordDialog* dialog = make();
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        connect(dialog, &views::RecordDialog::recorded, this, [this, dialog](const QString& path) {
            next_->remember(path, dialog->request(), dialog->is_remote());
            open({path});
        });
        dialog->open();
    } catch (const std::exception& error) {
        views::explain(this, tr("Cannot record"), qs(error.what()));
    }
}

void MainWindow::record_models(const QStringList& models) {
    record([&] { return own_recording(models, this); });
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    const QList<QUrl> urls = event->mimeData()->urls();
    event->setAccepted(!urls.isEmpty() && std::ranges::all_of(urls, &QUrl::isLocalFile));
}

void MainWindow::dropEvent(QDropEvent* event) {
    QStringList paths;
    for (const QUrl& url : event->mimeData()->urls()) {
        paths << url.toLocalFile();
    }
    if (std::ranges::all_of(paths, is_model)) {
        record_models(paths.mid(0, 2));
    } else {
        open(paths);
    }
}

}  // namespace opscope::gui

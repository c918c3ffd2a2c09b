#include "views/window/profile_page.h"

#include <QAbstractItemView>
#include <QBoxLayout>
#include <QComboBox>
#include <QEvent>
#include <QLabel>
#include <QLineEdit>
#include <QStackedWidget>
#include <QTabBar>
#include <QToolButton>

#include "common/error.h"
#include "common/text.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/tokens.h"
#include "views/compare/compare_view.h"
#include "views/compare/details.h"
#include "views/graph/graph_view.h"
#include "views/pages/accuracy_view.h"
#include "views/pages/machine_view.h"
#include "views/pages/memory_view.h"
#include "views/pages/overview.h"
#include "views/pages/roofline_view.h"
#include "views/pages/tokens_view.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/timeline/timeline_view.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {

QString view_title(int view) {
    const QString name = kViewNames[view];
    return name.left(1).toUpper() + name.mid(1);
}

int view_named(const QString& name) {
    const std::vector<std::string> names(kViewNames.begin(), kViewNames.end());
    const auto found = std::ranges::find(names, name.toLower().toStdString());
    require(found != names.end(), "there is no view '{}'; did you mean '{}'? The views are: {}",
            name.toStdString(), nearest(name.toStdString(), names), join(names, ", "));
    return static_cast<int>(found - names.begin());
}

ProfilePage::ProfilePage(Workspace& workspace)
    : workspace_(workspace),
      tabs_(named<QTabBar>("views")),
      case_(combo_box("case", tr("The model and the sizes of its inputs"), 50)),
      subject_(hint_label("subject")),
      heading_(new QWidget),
      verdict_(heading_label("verdict", {}, 1.4)),
      baseline_(combo_box("baseline", tr("The baseline"), 26)),
      candidate_(
          combo_box("candidate", tr("The candidate, which is compared with the baseline"), 26)),
      warnings_(new Notes("warnings", 3)),
      views_(new QStackedWidget) {
    // Before the views connect, so that only the one that ends up in front does any work.
    connect(&workspace, &Workspace::files_changed, this, &ProfilePage::show_files);
    connect(&workspace, &Workspace::pairing_changed, this, &ProfilePage::show_pairing);
    auto* overview = new Overview(workspace);
    for (QWidget* view : std::array<QWidget*, kViewNames.size()>{
             overview, new CompareView(workspace), new TimelineView(workspace),
             new GraphView(workspace), new RooflineView(workspace), new AccuracyView(workspace),
             new MemoryView(workspace), new MachineView(workspace), new TokensView(workspace)}) {
        const int index = views_->addWidget(view);
        tabs_->addTab(view_title(index));
        tabs_->setTabToolTip(index, QString("Ctrl+%1").arg(index + 1));
    }
    details_ = new Details(workspace);
    tabs_->setDrawBase(false);
    tabs_->setUsesScrollButtons(false);
    subject_->setWordWrap(false);
    subject_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);

    auto* top = new QHBoxLayout;
    top->addWidget(tabs_);
    top->addSpacing(16);
    top->addWidget(subject_, 1);
    top->addWidget(case_);
    heading_->setLayout(make_choosers());
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(12, 2, 12, 10);
    layout->addLayout(top);
    layout->addWidget(heading_);
    layout->addWidget(warnings_);
    layout->addWidget(side_panes("detailsPanes", views_, details_, 0.735), 1);

    connect(tabs_, &QTabBar::currentChanged, this, &ProfilePage::arrange);
    connect(overview, &Overview::drilled_down, this, [this] { show_view(view_named("compare")); });
    connect(case_, &QComboBox::activated, this, [this] {
        const Pairing& pair = *workspace_.pairing();
        const Entry& entry = pair.library->entries()[case_->currentData().toInt()];
        workspace_.choose(pair.library->moved_to(*entry.model_case, pair.choice));
    });
}

QLayout* ProfilePage::make_choosers() {
    auto* swap = named<QToolButton>("swap");
    swap->setText("⇄");
    swap->setToolTip(tr("Swap the baseline and the candidate (Ctrl+T)"));
    swap->setAccessibleName(tr("Swap"));
    connect(swap, &QToolButton::clicked, this, &ProfilePage::swap_sides);
    auto* row = new QHBoxLayout;
    row->setContentsMargins(0, 2, 0, 0);
    row->addWidget(verdict_, 1);
    for (const auto& [title, box] :
         {std::pair(tr("&Baseline"), baseline_), std::pair(tr("&Candidate"), candidate_)}) {
        auto* label = new QLabel(title);
        label->setForegroundRole(QPalette::PlaceholderText);
        label->setBuddy(box);
        row->addSpacing(4);
        row->addWidget(label);
        row->addWidget(box);
        connect(box, &QComboBox::activated, this, [this] {
            workspace_.choose({baseline_->currentIndex(), candidate_->currentData().toInt()});
        });
    }
    row->addWidget(swap);
    return row;
}

void ProfilePage::show_files() {
    for (QComboBox* box : {case_, baseline_, candidate_}) {
        box->clear();
    }
    if (!workspace_.pairing()) {
        return;
    }
    const Library& library = *workspace_.pairing()->library;
    for (int i = 0; i < std::ssize(library.entries()); ++i) {
        const Entry& entry = library.entries()[i];
        for (QComboBox* box : {baseline_, candidate_}) {
            box->addItem(qs(library.label_of(entry)), i);
            box->setItemData(
                i,
                plain_tooltip(qs(entry.file->source.filename().string() + "\n" + entry.build->name +
                                 "\n" + profiler::options_words(entry.build->options))),
                Qt::ToolTipRole);
        }
        if (entry.build == entry.model_case->builds.data() &&
            entry.file->profile.cases.size() > 1) {
            case_->addItem(qs(entry.case_title), i);
        }
    }
    candidate_->addItem(tr("(none)"), -1);
    for (QComboBox* box : {baseline_, candidate_}) {
        box->view()->setMinimumWidth(std::min(box->view()->sizeHintForColumn(0) + 40, 700));
    }
    case_->setVisible(case_->count() > 0);
    has_tokens_ = std::ranges::any_of(
        library.entries(), [](const Entry& entry) { return profiler::generates(*entry.build); });
    const int suited = view_named(Overview::is_worth_starting_on(library) ? "overview" : "compare");
    show_view(first_view_ < 0 ? suited : std::exchange(first_view_, -1));
}

void ProfilePage::show_pairing() {
    if (!workspace_.pairing()) {
        return;
    }
    const Pairing& pair = *workspace_.pairing();
    const Entry& first = pair.sides.front().entry;
    baseline_->setCurrentIndex(pair.choice.baseline);
    candidate_->setCurrentIndex(candidate_->findData(pair.alone() ? -1 : pair.choice.candidate));
    case_->setCurrentIndex(
        case_->findData(pair.library->position_of(first.model_case->builds.data())));
    show_subject();
    verdict_->setText(qs(pair.verdict));
    color_verdict();
    QStringList lines;
    for (const std::string& warning : pair.warnings) {
        lines << "⚠ " + qs(warning);
    }
    warnings_->set_lines(lines);
}

void ProfilePage::show_subject() {
    if (!workspace_.pairing()) {
        return;
    }
    const Entry& first = workspace_.pairing()->sides.front().entry;
    const QString whole = qs(profiler::case_words(*first.model_case));
    const QString model = qs(first.model_case->model);
    const QString beside_cases = qs(first.case_title).contains(model) ? "" : model;
    const bool has_cases = case_->count() > 0;
    const int room =
        width() - tabs_->sizeHint().width() - (has_cases ? case_->sizeHint().width() : 0) - 64;
    subject_->setText(
        fontMetrics().elidedText(has_cases ? beside_cases : whole, Qt::ElideRight, room));
    subject_->setToolTip(plain_tooltip(whole));
}

void ProfilePage::resizeEvent(QResizeEvent* /*event*/) {
    show_subject();
}

void ProfilePage::color_verdict() {
    if (const auto& pair = workspace_.pairing()) {
        const profiler::Verdict verdict = pair->comparison.total.verdict;
        const QColor color = profiler::is_change(verdict) ? verdict_color(verdict) : theme().text;
        verdict_->setStyleSheet("color: " + color.name());
    }
}

void ProfilePage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) {
        color_verdict();
    }
}

// The overview is of all pairs, and neither it nor the machine has operators to select.
void ProfilePage::arrange() {
    const QString name = kViewNames[tabs_->currentIndex()];
    heading_->setVisible(name != "overview");
    case_->setVisible(name != "overview" && case_->count() > 0);
    details_->setVisible(details_wanted_ && name != "overview" && name != "machine" &&
                         name != "tokens");
    views_->setCurrentIndex(tabs_->currentIndex());
    views_->currentWidget()->setFocus();
}

void ProfilePage::show_view(int view) {
    const int tokens = view_named("tokens");
    tabs_->setTabVisible(tokens, has_tokens_ || view == tokens);
    tabs_->setCurrentIndex(view);
    arrange();
}

bool ProfilePage::shows_overview() const {
    return tabs_->currentIndex() == view_named("overview");
}

void ProfilePage::show_details(bool wanted) {
    details_wanted_ = wanted;
    arrange();
}

void ProfilePage::swap_sides() {
    if (const auto& pair = workspace_.pairing(); pair && !pair->alone()) {
        workspace_.choose({pair->choice.candidate, pair->choice.baseline});
    }
}

void ProfilePage::find() {
    if (kViewNames[tabs_->currentIndex()] != QString("timeline")) {
        show_view(view_named("compare"));
    }
    for (QLineEdit* field : views_->currentWidget()->findChildren<QLineEdit*>()) {
        if (field->property(kSearchProperty).toBool()) {
            field->setFocus();
            field->selectAll();
        }
    }
}

}  // namespace opscope::views

#include "views/compare/compare_view.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>

#include "common/text.h"
#include "profiler/report/generation_report.h"
#include "profiler/report/wording.h"
#include "views/compare/advice_list.h"
#include "views/compare/waterfall.h"
#include "views/style/text.h"
#include "views/table/table.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {

/// One figure, with what it is above and its circumstances below.
class Card : public QFrame {
public:
    explicit Card(const char* object_name)
        : title_(hint_label("cardTitle")),
          figure_(heading_label("cardFigure", {}, 1.35)),
          below_(hint_label("cardBelow")) {
        setObjectName(object_name);
        setProperty("card", true);
        auto* layout = new QVBoxLayout(this);
        layout->setContentsMargins(12, 7, 12, 7);
        layout->setSpacing(1);
        for (QLabel* label : {title_, figure_, below_}) {
            label->setWordWrap(false);
            label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
            layout->addWidget(label);
        }
    }

    void set(const QString& title, const QString& figure, const QString& below,
             const QString& tooltip) {
        title_->setText(title);
        figure_->setText(figure);
        below_->setText(below);
        setToolTip(plain_tooltip(title + "\n" + tooltip));
    }

private:
    QLabel* title_;
    QLabel* figure_;
    QLabel* below_;
};

namespace {

using profiler::OperatorRow;
using profiler::RowGroup;
using Kind = Column::Kind;

// With fewer groups, there is room to open the first.
constexpr size_t kFewGroups = 6;

std::vector<Column> columns_of(const Pairing& pairing) {
    std::vector<Column> columns{{QObject::tr("Operator"), Kind::Name}, {QObject::tr("Type")}};
    for (const PairSide& side : pairing.sides) {
        columns.push_back({qs(side.label), Kind::Figure, "ms"});
    }
    if (pairing.alone()) {
        columns.push_back({QObject::tr("Share"), Kind::Figure, "%"});
        return columns;
    }
    const QString corrected = QObject::tr(
        "Bars are plain 95% intervals on a logarithmic scale, over the grey band of the "
        "tolerance.\nVerdicts are corrected for the number of operators.");
    columns.push_back({QObject::tr("Change"), Kind::Change, "ms"});
    columns.push_back({QObject::tr("faster | slower"), Kind::Interval, {}, corrected});
    columns.push_back({QObject::tr("Verdict"), Kind::Text, {}, corrected});
    return columns;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a module path
std::vector<TableRow> rows_of(const Pairing& pairing, const std::vector<RowGroup>& groups,
                              double total_ms) {
    std::vector<TableRow> rows;
    rows.reserve(groups.size());
    for (const RowGroup& group : groups) {
        const OperatorRow& row = group.total;
        profiler::Estimate change = row.change;
        std::vector<Cell> cells{{qs(row.name)},
                                {group.children.size() == 1 ? "1 operator" : qs(row.type)},
                                time_cell(row.baseline_ms)};
        if (pairing.alone()) {
            cells.push_back(share_cell(total_ms > 0 ? row.baseline_ms.value_or(0) / total_ms : 0));
        } else {
            const QString words = qs(profiler::change_words(change));
            cells.push_back(time_cell(row.candidate_ms));
            cells.push_back({qs(profiler::time_change_words(row.change_ms())), row.change_ms()});
            cells.push_back(
                {change.ratio ? qs(profiler::ratio_words(change)) : "", change.ratio.value_or(1)});
            change.verdict = profiler::tone_of(pairing.comparison, row);
            cells.push_back({.text = words.section(" (", 0, 0), .verdict = change.verdict});
        }
        rows.push_back({std::move(cells), selection_of(group), change,
                        rows_of(pairing, group.children, total_ms)});
    }
    return rows;
}

double baseline_total_ms(const Pairing& pairing) {
    double total = 0;
    for (const OperatorRow& row : pairing.comparison.rows) {
        total += row.baseline_ms.value_or(0);
    }
    return total;
}

// The scale fits the rows that carry time, or a noisy 50 ns view would flatten all others.
RatioScale scale_of(const Pairing& pairing, double total_ms) {
    RatioScale scale(pairing.comparison.tolerance);
    const double least_ms =
        total_ms / static_cast<double>(std::max<size_t>(pairing.comparison.rows.size(), 200));
    for (const OperatorRow& row : pairing.comparison.rows) {
        if (std::max(row.baseline_ms, row.candidate_ms) >= least_ms) {
            scale.include(row.change);
        }
    }
    return scale;
}

void show_side(Card& card, const QString& role, const Pairing& pairing, size_t index) {
    const PairSide& side = pairing.sides[index];
    const std::optional<double> ms = time_on(pairing.comparison, index);
    const profiler::Summary& summary = side.summary;
    QStringList below{counted(summary.trials, "trial")};
    if (const storage::Case* model_case = side.entry.model_case; model_case->train) {
        below << QObject::tr("%1 samples/s").arg(qs(profiler::samples_words(*model_case, ms)));
    }
    if (summary.peak_bytes) {
        below << bytes_text(static_cast<double>(*summary.peak_bytes));
    }
    const QString own = profiler::is_averaged(side.build()) ? QObject::tr("The mean of %1.")
                                                            : QObject::tr("The median of %1.");
    const QString how = index == 0 ? own.arg(counted(summary.runs, "run"))
                                   : QObject::tr("The baseline's time multiplied by the ratio.");
    card.set(role + qs(side.label), time_text(ms), below.join(" · "),
             how + "\n" + qs(profiler::options_words(side.build().options)));
}

// False if nothing is known of the outputs.
bool show_outputs(Card& card, const Pairing& pairing) {
    const profiler::Comparison& comparison = pairing.comparison;
    if (profiler::generates(pairing.sides[0].build()) && !pairing.alone() &&
        !comparison.scores.empty()) {
        card.set(QObject::tr("Predictions against %1").arg(qs(pairing.sides[0].label)),
                 qs(profiler::text_accuracy_words(comparison.candidate, &comparison)),
                 QObject::tr("nats for each token"),
                 qs(join(profiler::prediction_notes(comparison), "\n")));
        return true;
    }
    std::vector<storage::OutputError> errors = comparison.outputs;
    QString reference = qs(pairing.sides[0].label);
    if (const auto& all = pairing.sides.back().build().errors;
        pairing.alone() && all.contains(storage::kFloatReference)) {
        errors = all.at(storage::kFloatReference);
        reference = "f32";
    }
    if (errors.empty()) {
        return false;
    }
    const storage::OutputError& worst = *profiler::worst_output(errors);
    const QString figure = qs(profiler::brief_error_words(worst));
    QString below = QObject::tr("another shape, or not finite");
    if (worst.max_abs) {
        below = *worst.max_abs == 0
                    ? QObject::tr("bit for bit")
                    : QObject::tr("largest error %1").arg(*worst.max_abs, 0, 'g', 3);
    }
    if (worst.not_finite + worst.reference_not_finite > 0) {
        below = QObject::tr("%1 values not finite against %2")
                    .arg(worst.not_finite)
                    .arg(worst.reference_not_finite);
    }
    const Entry& judged = pairing.sides.back().entry;
    if (const std::string evidence = profiler::evidence_words({judged.model_case, judged.build});
        !evidence.empty()) {
        reference += ", " + qs(evidence);
    }
    card.set(QObject::tr("Outputs against %1").arg(reference), figure, below,
             QObject::tr("The worst output, %1: %2. Each 20 dB more is a tenth of the error.")
                 .arg(qs(worst.name), qs(profiler::error_words(worst))));
    return true;
}

}  // namespace

CompareView::CompareView(Workspace& workspace)
    : View(workspace),
      cards_{new Card("baselineCard"), new Card("candidateCard"), new Card("outputsCard")},
      advice_(new AdviceList(workspace)),
      notes_(new Notes("notes", 2)),
      waterfall_(new Plot("waterfall")),
      grouping_(named<QComboBox>("grouping")),
      filter_(search_field("filter", tr("Filter by name, type or verdict"))),
      table_(new Table("operators", &workspace)) {
    auto* figures = new QHBoxLayout;
    for (Card* card : cards_) {
        figures->addWidget(card, 1);
    }
    grouping_->addItems({tr("By node"), tr("By type"), tr("By module"), tr("By repeated layer")});
    grouping_->setToolTip(tr("How the table and the waterfall gather operators"));
    auto* controls = new QHBoxLayout;
    controls->addWidget(grouping_);
    controls->addWidget(filter_, 1);
    content()->addLayout(figures);
    content()->addWidget(advice_);
    content()->addWidget(notes_);
    content()->addWidget(stacked_panes("comparePanes", waterfall_, under(controls, table_), 0.37),
                         1);

    connect(filter_, &QLineEdit::textChanged, table_, &Table::set_filter);
    connect(grouping_, &QComboBox::activated, this, [this] {
        grouping_chosen_ = true;
        show_groups();
    });
}

void CompareView::show_pairing() {
    constexpr auto kByPhase = static_cast<int>(profiler::Breakdown::Phase);
    const bool training = !pairing()->comparison.phases.empty();
    if (!training) {
        grouping_->removeItem(kByPhase);
    } else if (grouping_->count() == kByPhase) {
        grouping_->addItem(tr("By phase"));
    }
    if (!grouping_chosen_ && training) {
        grouping_->setCurrentIndex(kByPhase);
    } else if (!grouping_chosen_) {
        grouping_->setCurrentIndex(static_cast<int>(pairing()->by));
    }
    show_figures();
    show_groups();
}

void CompareView::show_figures() {
    const Pairing& pair = *pairing();
    show_side(*cards_[0], pair.alone() ? "" : tr("Baseline: "), pair, 0);
    show_side(*cards_[1], tr("Candidate: "), pair, pair.sides.size() - 1);
    advice_->show_advice(pair);
    cards_[1]->setVisible(!pair.alone());
    cards_[2]->setVisible(show_outputs(*cards_[2], pair));
    QStringList notes;
    for (const std::string& note : pair.notes) {
        notes << qs(note);
    }
    if (pair.comparison.rows.empty()) {
        notes << tr("There are no rows, because a build reported no operators.");
    }
    notes_->set_lines(notes.isEmpty() ? notes : QStringList{notes.join(' ')});
}

void CompareView::show_groups() {
    prepare([this, by = static_cast<profiler::Breakdown>(grouping_->currentIndex())](
                const std::shared_ptr<const Pairing>& pair) -> Job::Show {
        const auto groups =
            std::make_shared<const std::vector<RowGroup>>(break_down(pair->comparison, by));
        const double total_ms = baseline_total_ms(*pair);
        const auto table = std::make_shared<TableData>(
            TableData{columns_of(*pair), rows_of(*pair, *groups, total_ms)});
        return [this, by, pair, groups, table, scale = scale_of(*pair, total_ms)] {
            waterfall_->set_drawing(waterfall_drawing(workspace(), pair, groups));
            table_->set_table(std::move(*table), scale);
            if (groups->size() < kFewGroups && by != profiler::Breakdown::Phase) {
                table_->expand(table_->model()->index(0, 0));
            }
            table_->set_filter(filter_->text());
            if (workspace().selection().rows.empty() && !groups->empty()) {
                workspace().select(
                    selection_of(*std::ranges::max_element(*groups, {}, [&](const RowGroup& group) {
                        return std::abs(contribution_ms(pair->comparison, group.total));
                    })));
            }
        };
    });
}

void CompareView::show_selection() {
    table_->show_selection(workspace().selection());
    waterfall_->update();
}

}  // namespace opscope::views

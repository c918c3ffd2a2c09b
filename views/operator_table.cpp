#include "views/operator_table.h"

#include <QHeaderView>
#include <QPainter>
#include <QSortFilterProxyModel>
#include <QStyledItemDelegate>
#include <algorithm>
#include <cmath>

#include "views/style.h"

namespace opscope::views {

/// Draws a ratio and its interval on a logarithmic scale, over the band of the tolerance.
class IntervalDelegate : public QStyledItemDelegate {
public:
    IntervalDelegate(const OperatorModel* model, QObject* parent)
        : QStyledItemDelegate(parent), model_(model) {}

    // The scale fits the rows that carry time, or a noisy 50 ns view would flatten all others.
    void fit(double tolerance) {
        tolerance_ = std::log1p(tolerance);
        reach_ = 5 * tolerance_;
        double total = 0;
        for (const profiler::OperatorRow& row : model_->rows()) {
            total += row.baseline_ms.value_or(0);
        }
        for (const profiler::OperatorRow& row : model_->rows()) {
            if (row.change.interval && std::max(row.baseline_ms, row.candidate_ms) > total / 200) {
                reach_ = std::max({reach_, std::log(row.change.interval->high),
                                   -std::log(row.change.interval->low)});
            }
        }
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override {
        QStyledItemDelegate::paint(painter, option, index);
        const profiler::Estimate& change =
            model_->rows()[index.data(OperatorModel::kRowRole).toInt()].change;
        const QRectF area = QRectF(option.rect).adjusted(8, 0, -8, 0);
        const auto x_of = [&](double log_ratio) {
            return area.center().x() + std::clamp(log_ratio / reach_, -1.0, 1.0) * area.width() / 2;
        };
        painter->save();
        painter->fillRect(QRectF(QPointF(x_of(-tolerance_), area.top()),
                                 QPointF(x_of(tolerance_), area.bottom())),
                          QColor(128, 128, 128, 40));
        painter->fillRect(QRectF(x_of(0) - 0.5, area.top(), 1, area.height()),
                          QColor(128, 128, 128, 130));
        if (change.ratio) {
            const QColor color = option.state.testFlag(QStyle::State_Selected)
                                     ? option.palette.highlightedText().color()
                                     : verdict_color(change.verdict);
            const profiler::Interval interval =
                change.interval.value_or(profiler::Interval{*change.ratio, *change.ratio});
            const double y = area.center().y();
            painter->setRenderHint(QPainter::Antialiasing);
            painter->setPen(QPen(color, 2));
            const double low = x_of(std::log(interval.low));
            const double high = x_of(std::log(interval.high));
            painter->drawLine(QPointF(low, y), QPointF(high, y));
            painter->setPen(QPen(color, 1));
            painter->drawLine(QPointF(low, y - 5), QPointF(low, y + 5));
            painter->drawLine(QPointF(high, y - 5), QPointF(high, y + 5));
            // A hollow dot lies beyond the edge of the scale.
            const bool inside = std::abs(std::log(*change.ratio)) <= reach_;
            painter->setBrush(inside ? QBrush(color) : option.palette.base());
            painter->drawEllipse(QPointF(x_of(std::log(*change.ratio)), y), 2.5, 2.5);
        }
        painter->restore();
    }

private:
    const OperatorModel* model_;
    double tolerance_ = 0;
    double reach_ = 1;
};

OperatorTable::OperatorTable(QWidget* parent)
    : QTableView(parent),
      model_(new OperatorModel(this)),
      sorted_(new QSortFilterProxyModel(this)),
      bars_(new IntervalDelegate(model_, this)) {
    sorted_->setSourceModel(model_);
    sorted_->setSortRole(OperatorModel::kSortRole);
    sorted_->setFilterKeyColumn(-1);
    sorted_->setFilterCaseSensitivity(Qt::CaseInsensitive);
    QTableView::setModel(sorted_);
    setItemDelegateForColumn(OperatorModel::kInterval, bars_);
    setSelectionBehavior(SelectRows);
    setSelectionMode(SingleSelection);
    setSortingEnabled(true);
    setShowGrid(false);
    setWordWrap(false);
    setAlternatingRowColors(true);
    setTextElideMode(Qt::ElideLeft);
    setTabKeyNavigation(false);
    verticalHeader()->hide();
    verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 8);
    horizontalHeader()->setHighlightSections(false);
    horizontalHeader()->setTextElideMode(Qt::ElideMiddle);
    horizontalHeader()->setSectionResizeMode(OperatorModel::kName, QHeaderView::Stretch);
    connect(selectionModel(), &QItemSelectionModel::currentRowChanged, this,
            [this](const QModelIndex& current) {
                Q_EMIT row_selected(
                    current.isValid() ? current.data(OperatorModel::kRowRole).toInt() : -1);
            });
}

void OperatorTable::show_comparison(const profiler::Comparison& comparison) {
    model_->set_rows(comparison.rows, qs(comparison.baseline.label),
                     qs(comparison.candidate.label));
    bars_->fit(comparison.tolerance);
    arrange(true);
}

void OperatorTable::show_build(const profiler::Side& side) {
    model_->set_rows(profiler::operator_rows(*side.build), qs(side.label), {});
    arrange(false);
}

void OperatorTable::arrange(bool compared) {
    const int letter = fontMetrics().averageCharWidth();
    for (int column = OperatorModel::kType; column < OperatorModel::kColumns; ++column) {
        setColumnHidden(column, !compared && column >= OperatorModel::kCandidate);
        resizeColumnToContents(column);
        const int most =
            (column == OperatorModel::kBaseline || column == OperatorModel::kCandidate ? 16 : 32) *
            letter;
        setColumnWidth(column, std::min(columnWidth(column) + letter, most));
    }
    setColumnWidth(OperatorModel::kInterval, 26 * letter);
    sortByColumn(compared ? OperatorModel::kChange : OperatorModel::kBaseline, Qt::DescendingOrder);
    selectRow(0);
}

void OperatorTable::select_row(int row) {
    const QModelIndex shown = sorted_->mapFromSource(model_->index(row, 0));
    setCurrentIndex(shown);
    if (!shown.isValid()) {  // the filter hides it, and the other views may still show it
        Q_EMIT row_selected(row);
    }
}

void OperatorTable::set_filter(const QString& text) {
    sorted_->setFilterFixedString(text);
}

}  // namespace opscope::views

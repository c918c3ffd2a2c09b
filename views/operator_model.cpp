#include "views/operator_model.h"

#include <cmath>

#include "common/text.h"
#include "profiler/report/wording.h"
#include "views/style.h"

namespace opscope::views {
namespace {

using profiler::OperatorRow;

QString text_of(const OperatorRow& row, int column) {
    switch (column) {
        case OperatorModel::kName: return qs(row.name);
        case OperatorModel::kType: return qs(row.type);
        case OperatorModel::kBaseline: return qs(profiler::time_words(row.baseline_ms));
        case OperatorModel::kCandidate: return qs(profiler::time_words(row.candidate_ms));
        case OperatorModel::kChange: return qs(profiler::time_change_words(row.change_ms()));
        case OperatorModel::kVerdict:
            return qs(is_change(row.change.verdict) ? profiler::change_words(row.change)
                                                    : profiler::name_of(row.change.verdict));
        default: return {};
    }
}

QVariant sort_key(const OperatorRow& row, int column) {
    switch (column) {
        case OperatorModel::kBaseline: return row.baseline_ms.value_or(0);
        case OperatorModel::kCandidate: return row.candidate_ms.value_or(0);
        case OperatorModel::kChange: return std::abs(row.change_ms());
        case OperatorModel::kInterval: return row.change.ratio.value_or(1);
        case OperatorModel::kVerdict: return static_cast<int>(row.change.verdict);
        default: return text_of(row, column);
    }
}

bool is_figure(int column) {
    return column >= OperatorModel::kBaseline && column <= OperatorModel::kChange;
}

}  // namespace

void OperatorModel::set_rows(std::vector<OperatorRow> rows, QString baseline, QString candidate) {
    beginResetModel();
    rows_ = std::move(rows);
    baseline_ = std::move(baseline);
    candidate_ = std::move(candidate);
    endResetModel();
}

int OperatorModel::rowCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

int OperatorModel::columnCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : int{kColumns};
}

QVariant OperatorModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    const OperatorRow& row = rows_[index.row()];
    switch (role) {
        case Qt::DisplayRole: return text_of(row, index.column());
        case kSortRole: return sort_key(row, index.column());
        case kRowRole: return index.row();
        case Qt::TextAlignmentRole:
            return static_cast<int>(Qt::AlignVCenter |
                                    (is_figure(index.column()) ? Qt::AlignRight : Qt::AlignLeft));
        case Qt::ForegroundRole:
            return index.column() == kVerdict ? QVariant(verdict_color(row.change.verdict))
                                              : QVariant();
        case Qt::ToolTipRole:
            return plain_tooltip(qs(index.column() >= kInterval && row.change.ratio
                                        ? profiler::ratio_words(row.change)
                                        : join(row.nodes, "\n")));
        default: return {};
    }
}

QVariant OperatorModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal) {
        return {};
    }
    if (role == Qt::ToolTipRole && section >= kInterval) {
        return tr(
            "Bars are plain 95% intervals. Verdicts are corrected for the number of operators.");
    }
    const QStringList titles{tr("Operator"), tr("Type"),   baseline_,
                             candidate_,     tr("Change"), tr("faster  |  slower"),
                             tr("Verdict")};
    return role == Qt::DisplayRole ? QVariant(titles.value(section)) : QVariant();
}

}  // namespace opscope::views

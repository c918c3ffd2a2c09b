// The rows of a comparison, or of one build, as a Qt table.
#pragma once

#include <QAbstractTableModel>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::views {

class OperatorModel : public QAbstractTableModel {
    Q_OBJECT

public:
    enum Column : uint8_t {
        kName,
        kType,
        kBaseline,
        kCandidate,
        kChange,
        kInterval,
        kVerdict,
        kColumns
    };

    /// Numbers for the columns of figures, so that 9 µs sorts below 1 ms.
    static constexpr int kSortRole = Qt::UserRole;
    /// The row's position in `rows`, which survives sorting.
    static constexpr int kRowRole = Qt::UserRole + 1;

    using QAbstractTableModel::QAbstractTableModel;

    void set_rows(std::vector<profiler::OperatorRow> rows, QString baseline, QString candidate);
    [[nodiscard]] const std::vector<profiler::OperatorRow>& rows() const { return rows_; }

    [[nodiscard]] int rowCount(const QModelIndex& parent) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation,
                                      int role) const override;

private:
    std::vector<profiler::OperatorRow> rows_;
    QString baseline_;
    QString candidate_;
};

}  // namespace opscope::views

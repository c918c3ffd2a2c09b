// The sortable table of operators, with a bar for each interval.
#pragma once

#include <QTableView>

#include "views/operator_model.h"

class QSortFilterProxyModel;

namespace opscope::views {

class IntervalDelegate;

class OperatorTable : public QTableView {
    Q_OBJECT

public:
    explicit OperatorTable(QWidget* parent = nullptr);

    void show_comparison(const profiler::Comparison& comparison);
    void show_build(const profiler::Side& side);
    [[nodiscard]] const std::vector<profiler::OperatorRow>& rows() const { return model_->rows(); }

    /// `row` is a position in `rows`, whatever the order on screen.
    void select_row(int row);
    /// Keeps the rows whose name, type or verdict holds the text.
    void set_filter(const QString& text);

Q_SIGNALS:
    /// -1 when nothing is selected.
    void row_selected(int row);

private:
    void arrange(bool compared);

    OperatorModel* model_;
    QSortFilterProxyModel* sorted_;
    IntervalDelegate* bars_;
};

}  // namespace opscope::views

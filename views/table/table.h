// A table that sorts, filters, follows the selection, and copies itself as Markdown or CSV.
#pragma once

#include <QTreeView>

#include "views/plot/ratio_scale.h"
#include "views/table/table_model.h"

class QSortFilterProxyModel;

namespace opscope::views {

class Table : public QTreeView {
    Q_OBJECT

public:
    /// With a workspace, moving to a row selects its operators.
    explicit Table(const char* object_name, Workspace* workspace = nullptr);

    /// The rows keep their order until a heading is clicked.
    void set_table(TableData table, RatioScale scale = {});
    /// Keeps the rows that hold the text, with those around and within them.
    void set_filter(const QString& text);
    void show_selection(const Selection& selection);
    /// Takes the height that shows every row, for a page that scrolls as a whole.
    void fit_height();

    /// In their order on screen, without those that are filtered out or folded away.
    [[nodiscard]] std::vector<ShownRow> shown_rows() const;
    [[nodiscard]] const TableRow& row_at(const QModelIndex& shown) const;

protected:
    void drawRow(QPainter* painter, const QStyleOptionViewItem& option,
                 const QModelIndex& index) const override;
    void resizeEvent(QResizeEvent* event) override;

private:
    [[nodiscard]] int cells_width(int column) const;
    void size_columns();
    void share_width();

    TableModel* model_;
    QSortFilterProxyModel* sorted_;
    RatioScale scale_;
    bool following_ = false;
};

}  // namespace opscope::views

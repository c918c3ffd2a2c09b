// Rows of plain values as a Qt model, and as Markdown or CSV. Every table of the window is one.
#pragma once

#include <QAbstractItemModel>
#include <optional>
#include <vector>

#include "profiler/report/short_names.h"
#include "views/workspace/workspace.h"

namespace opscope::views {

struct Column {
    enum class Kind : uint8_t { Name, Text, Figure, Change, Interval };

    QString title;
    Kind kind = Kind::Text;  ///< a name takes the width that the others leave
    QString unit;            ///< of its cells' values, for CSV
    QString tooltip;

    [[nodiscard]] bool is_figure() const { return kind == Kind::Figure || kind == Kind::Change; }
};

struct Cell {
    QString text;
    std::optional<double> value;               ///< sorts, so that 9 µs comes before 1 ms
    std::optional<profiler::Verdict> verdict;  ///< colours the text
    bool marked = false;
};

Cell time_cell(std::optional<double> ms);
Cell bytes_cell(std::optional<double> bytes);
Cell figure_cell(std::optional<double> value, int decimals, const char* suffix = "");
Cell share_cell(std::optional<double> share);

struct TableRow {  // NOLINT(misc-no-recursion): as deep as a module path
    std::vector<Cell> cells;
    Selection selection;        ///< what a click on it selects
    profiler::Estimate change;  ///< for a column of intervals
    std::vector<TableRow> children;
};

struct TableData {
    std::vector<Column> columns;
    std::vector<TableRow> rows;
};

class TableModel : public QAbstractItemModel {
    Q_OBJECT

public:
    static constexpr int kSortRole = Qt::UserRole;

    using QAbstractItemModel::QAbstractItemModel;

    void set_table(TableData table);
    [[nodiscard]] const std::vector<Column>& columns() const { return table_.columns; }
    [[nodiscard]] const TableRow& row_at(const QModelIndex& index) const;
    /// The innermost row that selects exactly these rows of the comparison.
    [[nodiscard]] QModelIndex find(const Selection& selection) const;

    /// Among all rows, folded away or not.
    [[nodiscard]] QString longest_text(int column) const;
    /// One of the column's texts in so many characters, keeping what tells it from the others.
    [[nodiscard]] QString shortened(int column, const QString& text, size_t width) const;

    [[nodiscard]] QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    [[nodiscard]] QModelIndex parent(const QModelIndex& child) const override;
    [[nodiscard]] int rowCount(const QModelIndex& parent) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation,
                                      int role) const override;

private:
    // Breadth first, so that siblings lie together. The first stands for the root.
    struct Node {
        const TableRow* row = nullptr;
        int parent = 0;
        int first_child = 0;
        int children = 0;
    };

    [[nodiscard]] QModelIndex index_of(int node) const;

    TableData table_;
    std::vector<Node> nodes_{Node{}};
    mutable std::map<int, profiler::NameTree>
        names_;  // by column, once one of its names is too long
};

/// A row as it shows, and how many rows it lies within.
using ShownRow = std::pair<const TableRow*, int>;

QString table_markdown(const std::vector<Column>& columns, const std::vector<ShownRow>& rows);
/// Figures are bare numbers, with their unit in the heading.
QString table_csv(const std::vector<Column>& columns, const std::vector<ShownRow>& rows);

}  // namespace opscope::views

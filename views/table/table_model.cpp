#include "views/table/table_model.h"

#include <cmath>
#include <limits>

#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

Qt::Alignment alignment_of(const Column& column) {
    if (column.kind == Column::Kind::Interval) {
        return Qt::AlignCenter;
    }
    return Qt::AlignVCenter | (column.is_figure() ? Qt::AlignRight : Qt::AlignLeft);
}

// A change sorts by its size, whichever way it goes.
QVariant sort_key(const Column& column, const Cell& cell) {
    if (cell.value) {
        return column.kind == Column::Kind::Change ? std::abs(*cell.value) : *cell.value;
    }
    return column.unit.isEmpty() ? QVariant(cell.text)
                                 : QVariant(std::numeric_limits<double>::lowest());
}

QString markdown_text(const QString& text) {
    QString escaped;
    for (const QChar letter : text.simplified()) {
        if (QStringView(u"\\`*_[]<>|&~$").contains(letter)) {
            escaped += '\\';
        }
        escaped += letter;
    }
    return escaped;
}

// A spreadsheet would run a text that starts like a formula.
QString csv_text(QString text) {
    if (!text.isEmpty() && QStringView(u"=+-@\t\r").contains(text[0])) {
        text.prepend('\'');
    }
    return '"' + text.replace('"', "\"\"") + '"';
}

QString csv_number(std::optional<double> value) {
    return value ? QString::number(*value, 'g', 10) : QString();
}

QStringList csv_fields(const Column& column, const Cell& cell, const profiler::Estimate& change) {
    if (column.kind != Column::Kind::Interval) {
        return {column.unit.isEmpty() ? csv_text(cell.text) : csv_number(cell.value)};
    }
    return {csv_number(change.ratio), change.interval ? csv_number(change.interval->low) : "",
            change.interval ? csv_number(change.interval->high) : ""};
}

}  // namespace

Cell time_cell(std::optional<double> ms) {
    return {time_text(ms), ms};
}

Cell bytes_cell(std::optional<double> bytes) {
    return {bytes ? bytes_text(*bytes) : "–", bytes};
}

Cell figure_cell(std::optional<double> value, int decimals, const char* suffix) {
    return {value ? QString::number(*value, 'f', decimals) + suffix : "–", value};
}

Cell share_cell(std::optional<double> share) {
    return share ? Cell{percent_text(*share), *share * 100} : Cell{"–"};
}

void TableModel::set_table(TableData table) {
    beginResetModel();
    names_.clear();
    table_ = std::move(table);
    nodes_ = {Node{}};
    for (size_t node = 0; node < nodes_.size(); ++node) {
        const std::vector<TableRow>& rows = node == 0 ? table_.rows : nodes_[node].row->children;
        nodes_[node].first_child = static_cast<int>(nodes_.size());
        nodes_[node].children = static_cast<int>(rows.size());
        for (const TableRow& row : rows) {
            nodes_.push_back({&row, static_cast<int>(node)});
        }
    }
    endResetModel();
}

const TableRow& TableModel::row_at(const QModelIndex& index) const {
    return *nodes_[index.internalId()].row;
}

QModelIndex TableModel::find(const Selection& selection) const {
    for (size_t node = nodes_.size() - 1; node > 0 && !selection.rows.empty(); --node) {
        if (nodes_[node].row->selection.rows == selection.rows) {
            return index_of(static_cast<int>(node));
        }
    }
    return {};
}

QString TableModel::longest_text(int column) const {
    QString longest;
    for (const Node& node : nodes_) {
        if (node.row != nullptr && column < std::ssize(node.row->cells) &&
            node.row->cells[column].text.size() > longest.size()) {
            longest = node.row->cells[column].text;
        }
    }
    return longest;
}

QString TableModel::shortened(int column, const QString& text, size_t width) const {
    if (!names_.contains(column)) {
        std::vector<std::string> names;
        for (const Node& node : nodes_) {
            if (node.row != nullptr && column < std::ssize(node.row->cells)) {
                names.push_back(node.row->cells[column].text.toStdString());
            }
        }
        names_.emplace(column, names);
    }
    return qs(names_.at(column).shortened(text.toStdString(), width));
}

QModelIndex TableModel::index_of(int node) const {
    return node == 0 ? QModelIndex()
                     : createIndex(node - nodes_[nodes_[node].parent].first_child, 0, node);
}

QModelIndex TableModel::index(int row, int column, const QModelIndex& parent) const {
    return hasIndex(row, column, parent)
               ? createIndex(row, column, nodes_[parent.internalId()].first_child + row)
               : QModelIndex();
}

QModelIndex TableModel::parent(const QModelIndex& child) const {
    return index_of(nodes_[child.internalId()].parent);
}

int TableModel::rowCount(const QModelIndex& parent) const {
    return parent.column() > 0 ? 0 : nodes_[parent.internalId()].children;
}

int TableModel::columnCount(const QModelIndex& /*parent*/) const {
    return static_cast<int>(table_.columns.size());
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid() || index.column() >= std::ssize(row_at(index).cells)) {
        return {};
    }
    const Column& column = table_.columns[index.column()];
    const Cell& cell = row_at(index).cells[index.column()];
    switch (role) {
        case Qt::DisplayRole: return column.kind == Column::Kind::Interval ? "" : cell.text;
        case Qt::AccessibleTextRole: return cell.text;
        case Qt::ToolTipRole: return column.is_figure() ? QString() : plain_tooltip(cell.text);
        case Qt::TextAlignmentRole: return static_cast<int>(alignment_of(column));
        case Qt::ForegroundRole: return cell.verdict ? verdict_color(*cell.verdict) : QVariant();
        case Qt::BackgroundRole: return cell.marked ? theme().marked : QVariant();
        case kSortRole: return sort_key(column, cell);
        default: return {};
    }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= std::ssize(table_.columns)) {
        return {};
    }
    const Column& column = table_.columns[section];
    switch (role) {
        case Qt::DisplayRole: return column.title;
        case Qt::InitialSortOrderRole:
            return column.is_figure() ? Qt::DescendingOrder : Qt::AscendingOrder;
        case Qt::ToolTipRole:
            return plain_tooltip(column.tooltip.isEmpty() ? column.title : column.tooltip);
        case Qt::TextAlignmentRole: return static_cast<int>(alignment_of(column));
        default: return {};
    }
}

QString table_markdown(const std::vector<Column>& columns, const std::vector<ShownRow>& rows) {
    QString titles = "|";
    QString rule = "|";
    for (const Column& column : columns) {
        const bool interval = column.kind == Column::Kind::Interval;
        titles += " " + markdown_text(interval ? "Ratio" : column.title) + " |";
        rule += column.is_figure() ? "---:|" : "---|";
    }
    QString text = titles + "\n" + rule + "\n";
    for (const auto& [row, depth] : rows) {
        text += "| " + QString("&emsp;").repeated(depth);
        for (size_t i = 0; i < columns.size(); ++i) {
            text += (i == 0 ? "" : " ") +
                    (i < row->cells.size() ? markdown_text(row->cells[i].text) : "") + " |";
        }
        text += "\n";
    }
    return text;
}

QString table_csv(const std::vector<Column>& columns, const std::vector<ShownRow>& rows) {
    const bool nested =
        std::ranges::any_of(rows, [](const ShownRow& row) { return row.second > 0; });
    QStringList titles = nested ? QStringList{"Depth"} : QStringList();
    for (const Column& column : columns) {
        if (column.kind == Column::Kind::Interval) {
            titles << "Ratio" << "Low" << "High";
        } else {
            titles << csv_text(column.title +
                               (column.unit.isEmpty() ? "" : " (" + column.unit + ")"));
        }
    }
    QString text = titles.join(',') + "\n";
    for (const auto& [row, depth] : rows) {
        QStringList fields = nested ? QStringList{QString::number(depth)} : QStringList();
        for (size_t i = 0; i < columns.size(); ++i) {
            fields << csv_fields(columns[i], i < row->cells.size() ? row->cells[i] : Cell{},
                                 row->change);
        }
        text += fields.join(',') + "\n";
    }
    return text;
}

}  // namespace opscope::views

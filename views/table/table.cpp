#include "views/table/table.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QPainter>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QSortFilterProxyModel>
#include <QStyledItemDelegate>

namespace opscope::views {
namespace {

/// A style sheet's padding makes Qt pass over a cell's own background, and its selection colour
/// would hide a verdict's.
class CellDelegate : public QStyledItemDelegate {
public:
    explicit CellDelegate(Table* table, const TableModel& model)
        : QStyledItemDelegate(table), table_(*table), model_(model) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override {
        if (const QVariant color = index.data(Qt::BackgroundRole); color.isValid()) {
            painter->fillRect(option.rect, color.value<QColor>());
        }
        QStyleOptionViewItem plain = option;
        plain.state &= ~(QStyle::State_HasFocus | QStyle::State_MouseOver);
        if (const QVariant ink = index.data(Qt::ForegroundRole); ink.isValid()) {
            plain.palette.setColor(QPalette::HighlightedText, ink.value<QColor>());
        }
        QStyledItemDelegate::paint(painter, plain, index);
    }

protected:
    // Qt would leave out a name's middle, which is where layers differ.
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        const int room = option->rect.width() - 3 * option->fontMetrics.averageCharWidth();
        const std::vector<Cell>& cells = table_.row_at(index).cells;
        if (room <= 0 || index.column() >= std::ssize(cells) ||
            model_.columns()[index.column()].kind != Column::Kind::Name) {
            return;
        }
        for (int wide = option->fontMetrics.horizontalAdvance(option->text); wide > room;
             wide = option->fontMetrics.horizontalAdvance(option->text)) {
            const qsizetype letters = option->text.toUcs4().size() * room / wide;
            if (letters < 2) {
                return;
            }
            option->text = model_.shortened(index.column(), cells[index.column()].text, letters);
        }
    }

private:
    const Table& table_;
    const TableModel& model_;
};

}  // namespace

Table::Table(const char* object_name, Workspace* workspace)
    : model_(new TableModel(this)), sorted_(new QSortFilterProxyModel(this)) {
    setObjectName(object_name);
    sorted_->setSourceModel(model_);
    sorted_->setSortRole(TableModel::kSortRole);
    sorted_->setFilterKeyColumn(-1);
    sorted_->setFilterCaseSensitivity(Qt::CaseInsensitive);
    sorted_->setRecursiveFilteringEnabled(true);
    sorted_->setAutoAcceptChildRows(true);
    QTreeView::setModel(sorted_);
    setItemDelegate(new CellDelegate(this, *model_));
    setUniformRowHeights(true);
    setAlternatingRowColors(true);
    setAllColumnsShowFocus(true);
    setTextElideMode(Qt::ElideMiddle);
    setIndentation(16);
    header()->setStretchLastSection(false);
    header()->setSectionsMovable(false);
    header()->setTextElideMode(Qt::ElideMiddle);

    header()->setSortIndicator(-1, Qt::AscendingOrder);
    header()->setSortIndicatorClearable(true);
    header()->setSortIndicatorShown(true);
    header()->setSectionsClickable(true);
    // Without a column, a descending order would turn the rows' own order round.
    connect(header(), &QHeaderView::sortIndicatorChanged, this,
            [this](int column, Qt::SortOrder order) {
                sorted_->sort(column, column < 0 ? Qt::AscendingOrder : order);
            });

    setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto add_copy = [this](const QString& title, const QKeySequence& keys, auto format) {
        addAction(title, keys, this, [this, format] {
            QGuiApplication::clipboard()->setText(format(model_->columns(), shown_rows()));
        })->setShortcutContext(Qt::WidgetShortcut);
    };
    add_copy(tr("Copy the table as &Markdown"), QKeySequence::Copy, table_markdown);
    add_copy(tr("Copy the table as &CSV"), {Qt::CTRL | Qt::SHIFT | Qt::Key_C}, table_csv);

    if (workspace != nullptr) {
        // Not the current row, which also moves when the table merely gets the focus.
        connect(selectionModel(), &QItemSelectionModel::selectionChanged, this,
                [this, workspace](const QItemSelection& selected) {
                    if (!following_ && !selected.isEmpty()) {
                        const QScopedValueRollback guard(following_, true);
                        workspace->select(row_at(selected.indexes().first()).selection);
                    }
                });
    }
}

void Table::set_table(TableData table, RatioScale scale) {
    const QScopedValueRollback guard(following_, true);
    scale_ = scale;
    setRootIsDecorated(
        std::ranges::any_of(table.rows, [](const TableRow& row) { return !row.children.empty(); }));
    header()->setSortIndicator(-1, Qt::AscendingOrder);
    model_->set_table(std::move(table));
    size_columns();
}

int Table::cells_width(int column) const {
    return fontMetrics().horizontalAdvance(model_->longest_text(column).left(200)) +
           4 * fontMetrics().averageCharWidth();
}

void Table::size_columns() {
    const int letter = fontMetrics().averageCharWidth();
    const std::vector<Column>& columns = model_->columns();
    const bool has_name = std::ranges::count(columns, Column::Kind::Name, &Column::kind) > 0;
    const int most = (has_name ? 26 : 80) * letter;
    for (int i = 0; i < std::ssize(columns); ++i) {
        const int title =
            std::min(fontMetrics().horizontalAdvance(columns[i].title), most - 8 * letter);
        setColumnWidth(i, std::max(std::min(cells_width(i), most), title + 5 * letter));
    }
    share_width();
}

// Room is always left for a scroll bar, which may come and go while the columns are sized.
void Table::share_width() {
    const int letter = fontMetrics().averageCharWidth();
    const std::vector<Column>& columns = model_->columns();
    int left = width() - 2 * frameWidth() - verticalScrollBar()->sizeHint().width();
    for (int i = 0; i < std::ssize(columns); ++i) {
        if (columns[i].kind == Column::Kind::Interval) {
            setColumnWidth(i, std::clamp(width() / 6, 19 * letter, 44 * letter));
        }
        left -= columns[i].kind == Column::Kind::Name ? 0 : columnWidth(i);
    }
    auto names = static_cast<int>(std::ranges::count(columns, Column::Kind::Name, &Column::kind));
    for (int i = 0; i < std::ssize(columns); ++i) {
        if (columns[i].kind == Column::Kind::Name) {
            // What a short name does not need of its share goes to the later ones.
            const int share = names == 1 ? left : std::min(left / names, cells_width(i));
            setColumnWidth(i, std::max(share, 14 * letter));
            left -= columnWidth(i);
            --names;
        }
    }
}

void Table::set_filter(const QString& text) {
    const QScopedValueRollback guard(following_, true);
    const auto selected = [this] {
        return selectionModel()->hasSelection() ? &row_at(selectedIndexes().first()) : nullptr;
    };
    const TableRow* before = selected();
    sorted_->setFilterFixedString(text);
    if (selected() != before) {  // Qt moves on to a neighbour, which nobody has chosen
        clearSelection();
    }
    if (!text.isEmpty()) {
        expandAll();
    }
}

void Table::show_selection(const Selection& selection) {
    if (following_ || (selectionModel()->hasSelection() &&
                       row_at(selectedIndexes().first()).selection == selection)) {
        return;
    }
    const QScopedValueRollback guard(following_, true);
    const QModelIndex shown = sorted_->mapFromSource(model_->find(selection));
    clearSelection();
    if (shown.isValid()) {
        setCurrentIndex(shown);
        scrollTo(shown);
    }
}

void Table::fit_height() {
    expandAll();
    ensurePolished();
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setFixedHeight(header()->sizeHint().height() + 2 * frameWidth() +
                   horizontalScrollBar()->sizeHint().height() +
                   static_cast<int>(shown_rows().size()) * std::max(sizeHintForRow(0), 0));
}

std::vector<ShownRow> Table::shown_rows() const {
    std::vector<ShownRow> rows;
    for (QModelIndex index = sorted_->index(0, 0); index.isValid(); index = indexBelow(index)) {
        int depth = 0;
        for (QModelIndex above = index.parent(); above.isValid(); above = above.parent()) {
            ++depth;
        }
        rows.emplace_back(&row_at(index), depth);
    }
    return rows;
}

const TableRow& Table::row_at(const QModelIndex& shown) const {
    return model_->row_at(sorted_->mapToSource(shown));
}

void Table::drawRow(QPainter* painter, const QStyleOptionViewItem& option,
                    const QModelIndex& index) const {
    QTreeView::drawRow(painter, option, index);
    for (int column = 0; column < std::ssize(model_->columns()); ++column) {
        if (model_->columns()[column].kind == Column::Kind::Interval) {
            const QRectF cell(columnViewportPosition(column), option.rect.top(),
                              columnWidth(column), option.rect.height());
            scale_.draw(*painter, cell.adjusted(8, 0, -8, 0), row_at(index).change);
        }
    }
}

void Table::resizeEvent(QResizeEvent* event) {
    QTreeView::resizeEvent(event);
    share_width();
}

}  // namespace opscope::views

#include "views/widgets/panes.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLineEdit>
#include <QSplitter>

#include "views/style/text.h"

namespace opscope::views {

namespace {

QWidget* split_panes(const char* object_name, Qt::Orientation orientation, QWidget* first,
                     QWidget* second, double first_share) {
    auto* panes = named<QSplitter>(object_name);
    panes->setOrientation(orientation);
    panes->addWidget(first);
    panes->addWidget(second);
    panes->setHandleWidth(8);
    panes->setChildrenCollapsible(false);
    panes->setSizes({qRound(first_share * 10'000), qRound((1 - first_share) * 10'000)});
    return panes;
}

}  // namespace

QWidget* stacked_panes(const char* object_name, QWidget* upper, QWidget* lower,
                       double upper_share) {
    return split_panes(object_name, Qt::Vertical, upper, lower, upper_share);
}

QWidget* side_panes(const char* object_name, QWidget* left, QWidget* right, double left_share) {
    return split_panes(object_name, Qt::Horizontal, left, right, left_share);
}

QWidget* under(QLayout* controls, QWidget* body) {
    auto* both = new QWidget;
    auto* layout = new QVBoxLayout(both);
    layout->setContentsMargins({});
    layout->addLayout(controls);
    layout->addWidget(body, 1);
    return both;
}

QWidget* under(QWidget* heading, QWidget* body) {
    auto* row = new QHBoxLayout;
    row->addWidget(heading);
    return under(row, body);
}

QLineEdit* search_field(const char* object_name, const QString& placeholder) {
    auto* field = named<QLineEdit>(object_name);
    field->setPlaceholderText(placeholder);
    field->setAccessibleName(placeholder);
    field->setClearButtonEnabled(true);
    field->setProperty(kSearchProperty, true);
    return field;
}

QComboBox* combo_box(const char* object_name, const QString& tooltip, int most_letters) {
    auto* box = named<QComboBox>(object_name);
    box->setToolTip(tooltip);
    box->setAccessibleName(tooltip);
    box->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    box->setMinimumWidth(12 * box->fontMetrics().averageCharWidth());
    box->setMaximumWidth(most_letters * box->fontMetrics().averageCharWidth());
    return box;
}

}  // namespace opscope::views

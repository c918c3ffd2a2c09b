// The few arrangements that the views are built from.
#pragma once

#include <QString>

class QComboBox;
class QLayout;
class QLineEdit;
class QWidget;

namespace opscope::views {

/// One above the other. The window remembers the divider's place by the name.
QWidget* stacked_panes(const char* object_name, QWidget* upper, QWidget* lower, double upper_share);
QWidget* side_panes(const char* object_name, QWidget* left, QWidget* right, double left_share);

/// A row of controls, with the body below it.
QWidget* under(QLayout* controls, QWidget* body);
QWidget* under(QWidget* heading, QWidget* body);

/// Edit > Find moves to the one that shows.
QLineEdit* search_field(const char* object_name, const QString& placeholder);
inline constexpr const char* kSearchProperty = "search";

/// As wide as its longest item, up to about `most_letters`.
QComboBox* combo_box(const char* object_name, const QString& tooltip, int most_letters = 40);

}  // namespace opscope::views

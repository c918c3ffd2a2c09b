// Text on its way into Qt, where a name from a file must stay plain text.
#pragma once

#include <QString>
#include <optional>
#include <string_view>

class QLabel;

namespace opscope::views {

inline QString qs(std::string_view text) {
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// A wrapping label that never reads its text as HTML.
QLabel* plain_label(const char* object_name, const QString& text = {});

/// A plain label in the colour of secondary text.
QLabel* hint_label(const char* object_name, const QString& text = {});

/// A plain label in bold, with the font's size multiplied by `scale`.
QLabel* heading_label(const char* object_name, const QString& text = {}, double scale = 1);

/// Tooltips are always read as HTML, so text from a file goes through this. Long lines are broken.
QString plain_tooltip(const QString& text);

/// With a chance to wrap after each separator, for a long name that has no spaces.
QString breakable(const QString& name);

/// For a button, a tab or a menu, where an ampersand would mark a shortcut.
QString without_shortcut(QString text);

QString time_text(std::optional<double> ms);
QString bytes_text(double bytes);
QString percent_text(double share);
/// "1 operator", "3 operators".
QString counted(size_t count, const char* noun);

template <typename Widget>
Widget* named(const char* object_name) {
    auto* widget = new Widget;
    widget->setObjectName(object_name);
    return widget;
}

}  // namespace opscope::views

// Colours and text helpers that all views share.
#pragma once

#include <QColor>
#include <QString>
#include <string_view>

#include "profiler/analysis/statistics.h"

class QLabel;
class QWidget;

namespace opscope::views {

inline QString qs(std::string_view text) {
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// Orange against blue, which stay apart under every common colour blindness.
QColor verdict_color(profiler::Verdict verdict);

/// A pale colour that is the same for an operator type in every profile.
QColor type_color(std::string_view type);

/// A wrapping label that never reads its text as HTML.
QLabel* plain_label(const QString& object_name, QWidget* parent = nullptr);

/// Tooltips are always read as HTML, so text from a file goes through this.
QString plain_tooltip(const QString& text);

}  // namespace opscope::views

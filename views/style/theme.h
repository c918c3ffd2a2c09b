// The light and the dark colours. Every pair that carries a meaning differs in lightness or along
// the blue-orange axis, and so survives the common kinds of colour blindness.
#pragma once

#include <QColor>
#include <array>
#include <cstdint>
#include <string_view>

#include "profiler/statistics/statistics.h"

namespace opscope::views {

struct Theme {
    QColor window;
    QColor base;  ///< behind plots and tables
    QColor stripe;
    QColor line;
    QColor text;
    QColor muted;
    QColor accent;
    QColor selection;  ///< behind a selected row
    QColor marked;     ///< behind something that differs
    QColor slower;
    QColor faster;
    std::array<QColor, 2> sides;  ///< the baseline and the candidate
    std::array<QColor, 6> series;
    std::array<QColor, 10> types;  ///< on which `text` can be read; the last is grey
};

/// The one that the application's palette belongs to.
const Theme& theme();

enum class ThemeChoice : uint8_t { System, Light, Dark };

/// Sets the application's style and palette. `System` goes on following the desktop.
void apply_theme(ThemeChoice choice);

QColor verdict_color(profiler::Verdict verdict);

/// `share` of the way from one colour to the other.
QColor blend(const QColor& from, const QColor& to, double share);

QColor translucent(QColor color, double opacity);

}  // namespace opscope::views

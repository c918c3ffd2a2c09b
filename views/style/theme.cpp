#include "views/style/theme.h"

#include <QApplication>
#include <QPalette>
#include <QStyleHints>
#include <QToolTip>
#include <algorithm>

namespace opscope::views {
namespace {

constexpr const char* kChoiceProperty = "themeChoice";
constexpr const char* kStartedDarkProperty = "startedDark";

const Theme& theme_of(bool dark) {
    static const Theme kLight{
        .window = 0xF3F4F6,
        .base = 0xFFFFFF,
        .stripe = 0xF8F9FB,
        .line = 0xD9DCE2,
        .text = 0x1B1F27,
        .muted = 0x5D6675,
        .accent = 0x2F5FC4,
        .selection = 0xDCE6FA,
        .marked = 0xFDF3CF,
        .slower = 0xB94A00,
        .faster = 0x0069AD,
        .sides = {0x8A93A3, 0x6B3FB8},
        .series = {0x8A93A3, 0x6B3FB8, 0x009E73, 0xE69F00, 0x56B4E9, 0x1B1F27},
        .types = {0xF1E0A0, 0xD6C6EA, 0xB5D8C4, 0xB4DAE6, 0xEDC5CD, 0xD0DDA6, 0xC0C9EE, 0xE6CFB3,
                  0xA9DCD6, 0xD5D8DE}};
    static const Theme kDark{.window = 0x1B1E24,
                             .base = 0x23272F,
                             .stripe = 0x272B34,
                             .line = 0x3A404C,
                             .text = 0xE6E9EF,
                             .muted = 0x9DA6B5,
                             .accent = 0x7FA6F5,
                             .selection = 0x2F4166,
                             .marked = 0x3B392C,
                             .slower = 0xFF9A4D,
                             .faster = 0x62B9F5,
                             .sides = {0x7D8696, 0xC3A6FF},
                             .series = {0x7D8696, 0xC3A6FF, 0x2FC79E, 0xF0B429, 0x56B4E9, 0xE6E9EF},
                             .types = {0x70612A, 0x5B4880, 0x35654F, 0x2F6273, 0x7A4652, 0x56652F,
                                       0x434F8A, 0x735636, 0x27665F, 0x515763}};
    return dark ? kDark : kLight;
}

bool is_dark(const QPalette& palette) {
    return palette.window().color().lightness() < 128;
}

// Before Qt 6.5, the palette that the platform gave at the start is all there is to go by.
bool system_is_dark() {
#if QT_VERSION >= QT_VERSION_CHECK(6, 5, 0)
    if (const Qt::ColorScheme scheme = QGuiApplication::styleHints()->colorScheme();
        scheme != Qt::ColorScheme::Unknown) {
        return scheme == Qt::ColorScheme::Dark;
    }
#endif
    return qApp->property(kStartedDarkProperty).toBool();
}

QPalette palette_of(const Theme& colors) {
    QPalette palette(blend(colors.base, colors.line, 0.2), colors.window);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText,
                            QPalette::HighlightedText, QPalette::ToolTipText}) {
        palette.setColor(role, colors.text);
        palette.setColor(QPalette::Disabled, role, blend(colors.muted, colors.window, 0.3));
    }
    palette.setColor(QPalette::Base, colors.base);
    palette.setColor(QPalette::Disabled, QPalette::Base, colors.window);
    palette.setColor(QPalette::ToolTipBase, colors.base);
    palette.setColor(QPalette::AlternateBase, colors.stripe);
    palette.setColor(QPalette::PlaceholderText, colors.muted);
    palette.setColor(QPalette::Highlight, blend(colors.selection, colors.accent, 0.15));
    palette.setColor(QPalette::Link, colors.accent);
    palette.setColor(QPalette::Mid, colors.line);
    return palette;
}

QString style_sheet_of(const Theme& colors) {
    return QString(R"(
        QTabBar::tab { padding: 7px 13px; color: %4; border: none;
                       border-bottom: 2px solid transparent; }
        QTabBar::tab:hover { color: %3; }
        QTabBar::tab:selected { color: %3; border-bottom-color: %5; }
        QHeaderView { background: %1; }
        QHeaderView::section { background: %1; color: %4; border: none;
                               border-bottom: 1px solid %2; padding: 4px 6px; }
        QTreeView, QTextBrowser, QFrame[card="true"] { background: %1; border: 1px solid %2; }
        QTreeView::item { padding: 3px; }
        QTreeView::item:selected, QTreeView::branch:selected:!has-children { background: %6; }
        QAbstractScrollArea::corner { background: transparent; }
        QScrollBar { background: transparent; }
        QScrollBar:vertical { width: 11px; }
        QScrollBar:horizontal { height: 11px; }
        QScrollBar::handle { background: %7; border-radius: 3px; margin: 2px;
                             min-height: 7px; min-width: 7px; }
        QScrollBar::handle:vertical { min-height: 24px; }
        QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
        QScrollBar::add-page, QScrollBar::sub-page { background: none; }
        QCheckBox::indicator:unchecked { border: 1px solid %7; background: %1;
                                         width: 12px; height: 12px; }
        QSplitter::handle { background: transparent; }
        QLineEdit, QPlainTextEdit { border: 1px solid %2; border-radius: 3px; padding: 3px; }
        QPlainTextEdit { background: %1; }
        QLineEdit:focus, QPlainTextEdit:focus { border-color: %5; }
        QPushButton[primary="true"]:enabled { background: %5; color: %1; border: none;
                                              border-radius: 3px; padding: 6px 18px; }
        QProgressBar { background: %2; border: none; max-height: 6px; }
        QProgressBar::chunk { background: %5; }
        QToolTip { background: %1; color: %3; border: 1px solid %2; padding: 4px; }
    )")
        .arg(colors.base.name(), colors.line.name(), colors.text.name(), colors.muted.name(),
             colors.accent.name(), colors.selection.name(),
             blend(colors.line, colors.muted, 0.4).name());
}

void show_chosen_theme() {
    const auto choice = static_cast<ThemeChoice>(qApp->property(kChoiceProperty).toInt());
    const Theme& colors =
        theme_of(choice == ThemeChoice::System ? system_is_dark() : choice == ThemeChoice::Dark);
    QApplication::setPalette(palette_of(colors));
    QToolTip::setPalette(QApplication::palette());
    qApp->setStyleSheet(style_sheet_of(colors));
}

}  // namespace

const Theme& theme() {
    return theme_of(is_dark(QApplication::palette()));
}

void apply_theme(ThemeChoice choice) {
    if (!qApp->property(kChoiceProperty).isValid()) {
        qApp->setProperty(kStartedDarkProperty, is_dark(QApplication::palette()));
        QApplication::setStyle("Fusion");
#if QT_VERSION >= QT_VERSION_CHECK(6, 5, 0)
        QObject::connect(QGuiApplication::styleHints(), &QStyleHints::colorSchemeChanged, qApp,
                         show_chosen_theme);
#endif
    }
    qApp->setProperty(kChoiceProperty, static_cast<int>(choice));
    show_chosen_theme();
}

QColor verdict_color(profiler::Verdict verdict) {
    switch (verdict) {
        case profiler::Verdict::Slower:
        case profiler::Verdict::Added: return theme().slower;
        case profiler::Verdict::Faster:
        case profiler::Verdict::Removed: return theme().faster;
        default: return theme().muted;
    }
}

QColor blend(const QColor& from, const QColor& to, double share) {
    share = std::clamp(share, 0.0, 1.0);
    const auto mix = [&](int a, int b) { return qRound(a + (b - a) * share); };
    return {mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue())};
}

QColor translucent(QColor color, double opacity) {
    color.setAlphaF(static_cast<float>(opacity));
    return color;
}

}  // namespace opscope::views

#include "views/style.h"

#include <QLabel>
#include <array>

namespace opscope::views {

QColor verdict_color(profiler::Verdict verdict) {
    switch (verdict) {
        case profiler::Verdict::Slower:
        case profiler::Verdict::Added: return {0xD5, 0x5E, 0x00};
        case profiler::Verdict::Faster:
        case profiler::Verdict::Removed: return {0x1A, 0x80, 0xC4};
        default: return {0x80, 0x80, 0x80};
    }
}

QColor type_color(std::string_view type) {
    constexpr std::array<QRgb, 8> kColors{0xB7D7C2, 0xD9C8E8, 0xF2E2A8, 0xBFDDE3,
                                          0xE8C9CF, 0xD3DDB0, 0xC9CFE8, 0xE0D3C0};
    if (type.starts_with('Q') && type != "Quantize") {
        type.remove_prefix(1);  // an int8 operator keeps the colour of its f32 form
    }
    unsigned hash = 0;
    for (const char letter : type) {
        hash = hash * 13 + static_cast<unsigned char>(letter);
    }
    return kColors[hash % kColors.size()];
}

QLabel* plain_label(const QString& object_name, QWidget* parent) {
    auto* label = new QLabel(parent);
    label->setObjectName(object_name);
    label->setTextFormat(Qt::PlainText);
    label->setWordWrap(true);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    return label;
}

QString plain_tooltip(const QString& text) {
    return "<p style='white-space:pre'>" + text.toHtmlEscaped() + "</p>";
}

}  // namespace opscope::views

#include "views/style/text.h"

#include <QLabel>
#include <QLocale>

#include "common/text.h"
#include "profiler/report/wording.h"

namespace opscope::views {

QLabel* plain_label(const char* object_name, const QString& text) {
    auto* label = named<QLabel>(object_name);
    label->setTextFormat(Qt::PlainText);
    label->setWordWrap(true);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    label->setText(text);
    // A long name has nowhere to wrap, and must not widen the window.
    label->setMinimumWidth(1);
    return label;
}

QLabel* hint_label(const char* object_name, const QString& text) {
    QLabel* label = plain_label(object_name, text);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QLabel* heading_label(const char* object_name, const QString& text, double scale) {
    QLabel* label = plain_label(object_name, text);
    QFont font = label->font();
    font.setPointSizeF(font.pointSizeF() * scale);
    font.setBold(true);
    label->setFont(font);
    return label;
}

QString plain_tooltip(const QString& text) {
    constexpr qsizetype kWidest = 110;
    QStringList lines;
    for (const QString& line : text.left(3000).split('\n')) {
        for (qsizetype start = 0; start < line.size(); start += kWidest) {
            lines << line.mid(start, kWidest).toHtmlEscaped();
        }
    }
    return lines.isEmpty() ? QString() : "<p style='white-space:pre'>" + lines.join('\n') + "</p>";
}

QString breakable(const QString& name) {
    QString text;
    for (const QChar letter : name) {
        text += letter;
        if (name.size() > 32 && QStringView(u"_.:,<").contains(letter)) {
            text += QChar(0x200B);
        }
    }
    return text;
}

QString without_shortcut(QString text) {
    return text.replace("&", "&&");
}

QString time_text(std::optional<double> ms) {
    return qs(profiler::time_words(ms));
}

QString bytes_text(double bytes) {
    return qs(bytes_words(bytes));
}

QString percent_text(double share) {
    return QString::number(share * 100, 'f', share < 0.0995 ? 1 : 0) + "%";
}

QString counted(size_t count, const char* noun) {
    return QLocale(QLocale::English).toString(static_cast<qulonglong>(count)) + " " + noun +
           (count == 1 ? "" : "s");
}

}  // namespace opscope::views

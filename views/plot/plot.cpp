#include "views/plot/plot.h"

#include <QAction>
#include <QBuffer>
#include <QClipboard>
#include <QGuiApplication>
#include <QMouseEvent>
#include <QPainter>
#include <QSvgGenerator>
#include <QToolTip>

#include "common/files.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/widgets/dialogs.h"

namespace opscope::views {

Plot::Plot(const char* object_name, Draw draw) : draw_(std::move(draw)) {
    setObjectName(object_name);
    setMouseTracking(true);
    setMinimumSize(160, 110);
    setAttribute(Qt::WA_OpaquePaintEvent);
    setFocusPolicy(Qt::ClickFocus);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    setContextMenuPolicy(Qt::ActionsContextMenu);
    addAction(tr("&Save the plot as PNG or SVG…"), QKeySequence::Save, this, &Plot::ask_and_save)
        ->setShortcutContext(Qt::WidgetShortcut);
    addAction(tr("&Copy the plot"), QKeySequence::Copy, this, [this] {
        QGuiApplication::clipboard()->setImage(picture());
    })->setShortcutContext(Qt::WidgetShortcut);
}

void Plot::set_drawing(Draw draw) {
    draw_ = std::move(draw);
    marks_.clear();
    update();
}

void Plot::draw(QPainter& painter) {
    if (draw_) {
        draw_(painter, QRectF(rect()).adjusted(12, 9, -12, -8), *this);
    }
}

void Plot::paint_on(QPaintDevice& device) {
    QPainter painter(&device);
    painter.setFont(font());
    painter.fillRect(rect(), theme().base);
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    marks_.clear();
    draw(painter);
    painter.restore();
    painter.setPen(theme().line);
    painter.drawRect(rect().adjusted(0, 0, -1, -1));
}

QImage Plot::picture() {
    QImage image(size() * 2, QImage::Format_RGB32);
    image.setDevicePixelRatio(2);
    paint_on(image);
    return image;
}

void Plot::save(const QString& path) {
    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    if (path.endsWith(".svg", Qt::CaseInsensitive)) {
        QSvgGenerator svg;
        svg.setOutputDevice(&bytes);
        svg.setSize(size());
        svg.setViewBox(rect());
        svg.setResolution(logicalDpiY());
        svg.setTitle(objectName());
        paint_on(svg);
    } else if (!picture().save(&bytes, "PNG")) {
        throw std::runtime_error("the picture cannot be encoded");
    }
    write_file(path.toStdString(), bytes.data().toStdString(), /*force=*/true);
}

void Plot::ask_and_save() {
    ask_where_to_save(this, tr("Save the plot"), objectName(),
                      {{tr("PNG picture"), "png"}, {tr("SVG drawing"), "svg"}},
                      [this](const QString& path) {
                          try {
                              save(path);
                          } catch (const std::exception& error) {
                              explain(this, tr("Cannot save"), qs(error.what()));
                          }
                      });
}

Plot::Mark Plot::mark_at(QPointF point) const {
    for (size_t i = marks_.size(); i-- > 0;) {
        if (marks_[i].area.contains(point)) {
            return marks_[i];
        }
    }
    return {};
}

bool Plot::event(QEvent* event) {
    if (event->type() == QEvent::Hide) {
        marks_.clear();
    }
    if (event->type() != QEvent::ToolTip) {
        return QWidget::event(event);
    }
    const auto* help = dynamic_cast<QHelpEvent*>(event);
    if (const Mark mark = mark_at(help->pos()); mark.tooltip) {
        QToolTip::showText(help->globalPos(), plain_tooltip(mark.tooltip()), this,
                           mark.area.toAlignedRect());
    } else {
        QToolTip::hideText();
    }
    return true;
}

void Plot::paintEvent(QPaintEvent* /*event*/) {
    paint_on(*this);
}

void Plot::mouseMoveEvent(QMouseEvent* event) {
    setCursor(mark_at(event->position()).click ? Qt::PointingHandCursor : Qt::ArrowCursor);
}

void Plot::mouseReleaseEvent(QMouseEvent* event) {
    const Mark mark = mark_at(event->position());
    if (event->button() == Qt::LeftButton && mark.click) {
        mark.click();
    }
}

void Plot::mouseDoubleClickEvent(QMouseEvent* event) {
    if (const Mark mark = mark_at(event->position()); mark.double_click) {
        mark.double_click();
    }
}

QRectF around(QPointF center, double radius) {
    radius = std::max(radius, 5.0);
    return {center.x() - radius, center.y() - radius, 2 * radius, 2 * radius};
}

void draw_empty(QPainter& painter, const QRectF& bounds, const QString& text) {
    painter.setPen(theme().muted);
    painter.drawText(bounds, Qt::AlignCenter | Qt::TextWordWrap, text);
}

}  // namespace opscope::views

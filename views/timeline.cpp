#include "views/timeline.h"

#include <QKeyEvent>
#include <QPainter>
#include <QToolTip>
#include <QWheelEvent>

#include "profiler/report/wording.h"
#include "views/style.h"

namespace opscope::views {
namespace {

constexpr double kMargin = 10;
constexpr double kMarkHeight = 5;

// With as many decimals as tell one tick from the next.
QString tick_label(double time, double step, double end) {
    const auto [unit, name] = end >= 1e6 ? std::pair(1e6, "ms") : std::pair(1e3, "µs");
    const int decimals = std::max(0, static_cast<int>(std::ceil(-std::log10(step / unit) - 1e-9)));
    return QString::number(time / unit, 'f', decimals) + " " + qs(name);
}

}  // namespace

Timeline::Timeline(QWidget* parent) : QWidget(parent) {
    setFocusPolicy(Qt::StrongFocus);
    setAccessibleName(tr("Timelines"));
}

QSize Timeline::minimumSizeHint() const {
    return {300, 10 * fontMetrics().height()};
}

void Timeline::set_tracks(std::vector<Track> tracks) {
    tracks_ = std::move(tracks);
    show_all();
}

void Timeline::show_all() {
    double length = 0;
    for (const Track& track : tracks_) {
        length = std::max(length, track.slices.empty() ? 0 : track.slices.back().end);
    }
    axis_.reset(length);
    update();
}

void Timeline::select_row(int row) {
    selected_ = row;
    std::optional<QRectF> first;
    bool visible = false;
    for (size_t track = 0; track < tracks_.size(); ++track) {
        const std::optional<QRectF> box = selection_rect(track);
        first = first ? first : box;
        visible = visible || (box && box->right() > 0 && box->left() < width());
    }
    if (first && !visible) {
        axis_.pan(width() / 2.0 - first->center().x());
    }
    update();
}

QRectF Timeline::lane(size_t track) const {
    const double line = fontMetrics().height();
    const double top = line + 6;
    const double each =
        (height() - top - 6) / static_cast<double>(std::max<size_t>(tracks_.size(), 2));
    return {kMargin, top + static_cast<double>(track) * each + line + 8, width() - 2 * kMargin,
            each - line - 8};
}

QRectF Timeline::slice_rect(size_t track, const Slice& slice) const {
    // Held near the window, because a painter's coordinates overflow when zoomed far in.
    const auto x_of = [&](double time) { return std::clamp(axis_.x_of(time), -1e6, 1e6); };
    const double left = x_of(slice.start);
    return {left, lane(track).top(), std::max(x_of(slice.end) - left, 1.0), lane(track).height()};
}

std::optional<QRectF> Timeline::selection_rect(size_t track) const {
    std::optional<QRectF> box;
    for (const Slice& slice : tracks_[track].slices) {
        if (slice.row == selected_ && selected_ >= 0) {
            box = box.value_or(QRectF()) | slice_rect(track, slice);
        }
    }
    return box;
}

const Slice* Timeline::slice_at(QPointF point) const {
    for (size_t track = 0; track < tracks_.size(); ++track) {
        const std::vector<Slice>& slices = tracks_[track].slices;
        const double time = axis_.time_at(point.x());
        const auto found = std::ranges::upper_bound(slices, time, {}, &Slice::end);
        if (lane(track).contains(point) && found != slices.end() && found->start <= time) {
            return &*found;
        }
    }
    return nullptr;
}

void Timeline::paint_ruler(QPainter& painter) const {
    const double step = axis_.tick_step(16.0 * fontMetrics().averageCharWidth());
    const double end = axis_.start() + axis_.span();
    for (auto tick = static_cast<int64_t>(std::ceil(axis_.start() / step));
         static_cast<double>(tick) * step <= end; ++tick) {
        const double time = static_cast<double>(tick) * step;
        const double x = axis_.x_of(time);
        painter.fillRect(QRectF(x, 0, 1, height()), QColor(128, 128, 128, 45));
        painter.setPen(verdict_color(profiler::Verdict::Same));
        if (const QString label = tick_label(time, step, end);
            x + 4 + fontMetrics().horizontalAdvance(label) < width()) {
            painter.drawText(QPointF(x + 4, fontMetrics().ascent() + 3), label);
        }
    }
}

void Timeline::paint_track(QPainter& painter, size_t track) const {
    const QRectF area = lane(track);
    painter.setPen(palette().text().color());
    painter.drawText(QPointF(area.left() + 4, area.top() - fontMetrics().descent() - 2),
                     tracks_[track].title);
    painter.save();
    painter.setClipRect(area);
    painter.setPen(QColor(0x20, 0x20, 0x20));
    const std::vector<Slice>& slices = tracks_[track].slices;
    auto slice = std::ranges::upper_bound(slices, axis_.start(), {}, &Slice::end);
    while (slice != slices.end() && axis_.x_of(slice->start) < area.right()) {
        // Of the slices that start in one pixel the longest is drawn, so that outliers survive.
        const double next_pixel = axis_.time_at(std::floor(axis_.x_of(slice->start)) + 1);
        const auto last =
            std::ranges::lower_bound(slice + 1, slices.end(), next_pixel, {}, &Slice::start);
        const Slice& longest = *std::ranges::max_element(
            slice, last, {}, [](const Slice& s) { return s.end - s.start; });
        slice = last;

        QRectF box = slice_rect(track, longest) & area;
        box.setWidth(box.width() > 3 ? box.width() - 1 : box.width());
        painter.fillRect(box, longest.color);
        if (is_change(longest.verdict)) {
            painter.fillRect(box.adjusted(0, box.height() - kMarkHeight, 0, 0),
                             verdict_color(longest.verdict));
        }
        const QRectF room = box.adjusted(2, 0, -2, -kMarkHeight);
        for (const QString& label : {longest.type + "  " + longest.name, longest.type}) {
            if (fontMetrics().horizontalAdvance(label) <= room.width()) {
                painter.drawText(room, Qt::AlignCenter | Qt::TextSingleLine, label);
                break;
            }
        }
    }
    painter.restore();
}

void Timeline::paint_selection(QPainter& painter) const {
    painter.setRenderHint(QPainter::Antialiasing);
    QColor shade = palette().text().color();
    std::optional<QRectF> above;
    for (size_t track = 0; track < tracks_.size(); ++track) {
        const std::optional<QRectF> box = selection_rect(track);
        if (box && above) {
            shade.setAlpha(40);
            painter.setPen(Qt::NoPen);
            painter.setBrush(shade);
            painter.drawPolygon(QPolygonF(
                {above->bottomLeft(), above->bottomRight(), box->topRight(), box->topLeft()}));
        }
        if (box) {
            painter.setPen(QPen(palette().text(), 2));
            painter.setBrush(Qt::NoBrush);
            painter.drawRect(*box);
        }
        above = box;
    }
}

void Timeline::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), palette().base());
    paint_ruler(painter);
    for (size_t track = 0; track < tracks_.size(); ++track) {
        paint_track(painter, track);
    }
    paint_selection(painter);
}

bool Timeline::event(QEvent* event) {
    if (const auto* help =
            event->type() == QEvent::ToolTip ? dynamic_cast<QHelpEvent*>(event) : nullptr) {
        const Slice* slice = slice_at(help->pos());
        QToolTip::showText(
            help->globalPos(),
            slice == nullptr
                ? QString()
                : plain_tooltip(slice->name + "\n" + slice->type + ", " +
                                qs(profiler::time_words((slice->end - slice->start) / 1e6))),
            this);
        return true;
    }
    return QWidget::event(event);
}

void Timeline::resizeEvent(QResizeEvent* /*event*/) {
    axis_.set_pixels(kMargin, width() - 2 * kMargin);
}

void Timeline::wheelEvent(QWheelEvent* event) {
    axis_.zoom(std::pow(1.3, event->angleDelta().y() / 120.0), event->position().x());
    axis_.pan(event->angleDelta().x());
    update();
}

void Timeline::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
        case Qt::Key_W: axis_.zoom(1.5, width() / 2.0); break;
        case Qt::Key_S: axis_.zoom(1 / 1.5, width() / 2.0); break;
        case Qt::Key_A: axis_.pan(width() / 8.0); break;
        case Qt::Key_D: axis_.pan(-width() / 8.0); break;
        default: QWidget::keyPressEvent(event);
    }
    update();
}

void Timeline::mousePressEvent(QMouseEvent* event) {
    last_x_ = event->position().x();
    dragged_ = 0;
}

void Timeline::mouseMoveEvent(QMouseEvent* event) {
    const double distance = event->position().x() - std::exchange(last_x_, event->position().x());
    dragged_ += std::abs(distance);
    axis_.pan(distance);
    update();
}

void Timeline::mouseReleaseEvent(QMouseEvent* event) {
    constexpr double kClickSlack = 4;
    if (const Slice* slice = slice_at(event->position());
        slice != nullptr && dragged_ < kClickSlack) {
        Q_EMIT row_clicked(slice->row);
    }
}

void Timeline::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
    dragged_ = width();  // the release that follows is no click
    show_all();
}

}  // namespace opscope::views

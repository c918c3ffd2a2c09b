#include "views/plot/axes.h"

#include <QPainter>
#include <algorithm>
#include <array>
#include <cmath>

#include "views/style/theme.h"

namespace opscope::views {
namespace {

constexpr double kMarkWidth = 18;

std::vector<double> log_ticks(const Extent& extent, double count) {
    const double decades = std::log10(extent.high / extent.low);
    const std::vector<double> factors =
        decades * 3 <= count ? std::vector<double>{1, 2, 5} : std::vector<double>{1};
    const int stride = std::max(1, static_cast<int>(std::ceil(decades / count)));
    std::vector<double> ticks;
    for (auto power = static_cast<int>(std::floor(std::log10(extent.low)));
         power <= std::log10(extent.high); power += stride) {
        for (const double factor : factors) {
            if (const double tick = factor * std::pow(10.0, power);
                tick >= extent.low && tick <= extent.high) {
                ticks.push_back(tick);
            }
        }
    }
    return ticks;
}

void draw_legend_mark(QPainter& painter, QPointF left, const LegendEntry& entry) {
    using Mark = LegendEntry::Mark;
    if (entry.mark == Mark::Dot || entry.mark == Mark::Ring) {
        draw_dot(painter, left + QPointF(kMarkWidth - 9, 0), 4, entry.color,
                 entry.mark == Mark::Ring);
        return;
    }
    painter.setPen(QPen(entry.color, 2, entry.mark == Mark::Line ? Qt::SolidLine : Qt::DotLine));
    painter.drawLine(left, left + QPointF(kMarkWidth - 5, 0));
}

}  // namespace

void Extent::include(double value) {
    if (std::isfinite(value)) {
        low = std::min(low, value);
        high = std::max(high, value);
    }
}

double round_step(double least) {
    const double power = std::pow(10.0, std::floor(std::log10(least)));
    for (const double factor : {1.0, 2.0, 5.0}) {
        if (factor * power >= least) {
            return factor * power;
        }
    }
    return 10 * power;
}

void Axis::pad(double share) {
    if (extent.empty()) {
        extent = {1, 1};
    }
    if (kind == Kind::Log) {
        const double factor = std::pow(std::max(extent.high / extent.low, 4.0), share);
        extent = {extent.low / factor, extent.high * factor};
        return;
    }
    double margin = (extent.high - extent.low) * share;
    if (margin <= 0) {
        margin = extent.high == 0 ? 1 : std::abs(extent.high) * share;
    }
    extent = {extent.low == 0 ? 0 : extent.low - margin, extent.high + margin};
}

double Axis::share_of(double value) const {
    if (!(extent.high > extent.low)) {
        return 0.5;
    }
    return kind == Kind::Log ? std::log(value / extent.low) / std::log(extent.high / extent.low)
                             : (value - extent.low) / (extent.high - extent.low);
}

std::vector<double> Axis::ticks(double count) const {
    count = std::clamp(count, 2.0, 100.0);
    const double least = (extent.high - extent.low) / count;
    if (!fixed_ticks.empty() || !(least > 0) || !std::isfinite(least)) {
        return fixed_ticks;
    }
    if (kind == Kind::Log && extent.low > 0) {
        if (std::vector<double> found = log_ticks(extent, count); found.size() > 2) {
            return found;
        }
    }
    double step =
        kind == Kind::Bytes ? std::exp2(std::ceil(std::log2(least * 1.5))) : round_step(least);
    if (kind != Kind::Bytes && std::floor(extent.high / step) <= std::ceil(extent.low / step)) {
        step = round_step(step / 2.6);  // one tick alone gives no scale
    }
    if (kind == Kind::Whole || kind == Kind::Bytes) {
        step = std::max(step, 1.0);
    }
    std::vector<double> found;
    const double first = std::ceil(extent.low / step);
    for (int i = 0; i <= 3 * count && (first + i) * step <= extent.high; ++i) {
        found.push_back((first + i) * step + 0.0);
    }
    return found;
}

QString Axis::label(double value) const {
    return format ? format(value) : QString::number(value, 'g', 7).replace('-', "−");
}

QString time_tick(double ms) {
    constexpr std::array<std::pair<double, const char*>, 4> kUnits{
        {{1e3, " s"}, {1, " ms"}, {1e-3, " µs"}, {1e-6, " ns"}}};
    for (const auto& [size, name] : kUnits) {
        if (std::abs(ms) >= size * 0.999999) {
            return QString::number(ms / size, 'g', 7).replace('-', "−") + name;
        }
    }
    return "0";
}

Frame::Frame(QPainter& painter, const QRectF& bounds, const QString& title,
             const std::vector<LegendEntry>& legend, Axis x, Axis y)
    : x_(std::move(x)), y_(std::move(y)) {
    const QFontMetricsF metrics(painter.font());
    const double line = metrics.height();
    const double top = draw_heading(painter, bounds, title, legend) + 6;
    const double bottom = bounds.bottom() - (x_.title.isEmpty() ? 1 : 2) * (line + 3);
    const std::vector<double> y_ticks = y_.ticks((bottom - top) / (2.2 * line));
    double widest = 0;
    for (const double tick : y_ticks) {
        widest = std::max(widest, metrics.horizontalAdvance(y_.label(tick)));
    }
    const double left = bounds.left() + widest + 8 + (y_.title.isEmpty() ? 0 : line + 4);
    area_ = QRectF(QPointF(left, top), QPointF(bounds.right() - 6, bottom));
    draw_grid(painter, y_ticks);
    draw_text(painter, {left, bounds.bottom() - line, area_.width(), line}, x_.title, theme().muted,
              Qt::AlignHCenter);
    painter.save();
    painter.translate(bounds.left(), bottom);
    painter.rotate(-90);
    draw_text(painter, {-line, 0, area_.height() + 2 * line, line}, y_.title, theme().muted,
              Qt::AlignHCenter);
    painter.restore();
}

void Frame::draw_grid(QPainter& painter, const std::vector<double>& y_ticks) const {
    const QFontMetricsF metrics(painter.font());
    const double line = metrics.height();
    const QColor faint = translucent(theme().line, 0.6);
    for (const double tick : y_ticks) {
        const double y = std::round(at(x_.extent.low, tick).y());
        painter.fillRect(QRectF(area_.left(), y, area_.width(), 1), faint);
        draw_text(painter, {area_.left() - 206, y - line / 2, 200, line}, y_.label(tick),
                  theme().muted, Qt::AlignRight);
    }
    double free_from = 0;
    for (const double tick : x_.ticks(area_.width() / (11 * metrics.averageCharWidth()))) {
        const double x = std::round(at(tick, y_.extent.low).x());
        painter.fillRect(QRectF(x, area_.top(), 1, area_.height()), faint);
        const double width = metrics.horizontalAdvance(x_.label(tick)) + 2;
        const double from = std::min(x - width / 2, area_.right() + 10 - width);
        if (from >= free_from) {
            draw_text(painter, {from, area_.bottom() + 3, width, line}, x_.label(tick),
                      theme().muted);
            free_from = from + width + 6;
        }
    }
    painter.fillRect(QRectF(area_.left(), std::round(area_.bottom()), area_.width(), 1),
                     theme().line);
}

QPointF Frame::at(double x, double y) const {
    // Held near the frame, because a painter's coordinates overflow.
    const auto held = [](double share) {
        return std::isnan(share) ? 0 : std::clamp(share, -9., 9.);
    };
    return {area_.left() + held(x_.share_of(x)) * area_.width(),
            area_.bottom() - held(y_.share_of(y)) * area_.height()};
}

double draw_heading(QPainter& painter, const QRectF& bounds, const QString& title,
                    const std::vector<LegendEntry>& legend) {
    const QFont plain = painter.font();
    const QFontMetricsF metrics(plain);
    const double line = metrics.height();
    QFont bold = plain;
    bold.setBold(true);
    painter.setFont(bold);
    draw_text(painter, {bounds.left(), bounds.top(), bounds.width(), line}, title, theme().text);
    painter.setFont(plain);
    const auto width_of = [&](const LegendEntry& entry) {
        return kMarkWidth + 12 +
               std::min(metrics.horizontalAdvance(entry.name), bounds.width() / 2);
    };
    double all = 0;
    for (const LegendEntry& entry : legend) {
        all += width_of(entry);
    }
    QPointF next(bounds.right() - all + 6, bounds.top());
    if (!legend.empty() &&
        next.x() < bounds.left() + QFontMetricsF(bold).horizontalAdvance(title) + 12) {
        next = {bounds.left(), bounds.top() + line + 3};
    }
    for (const LegendEntry& entry : legend) {
        if (next.x() + width_of(entry) > bounds.right() + 12) {
            next = {bounds.left(), next.y() + line + 3};
        }
        draw_legend_mark(painter, next + QPointF(0, line / 2), entry);
        draw_text(painter,
                  {next.x() + kMarkWidth, next.y(), width_of(entry) - kMarkWidth - 8, line},
                  entry.name, theme().text);
        next.rx() += width_of(entry);
    }
    return next.y() + line + 4;
}

void draw_text(QPainter& painter, const QRectF& box, const QString& text, const QColor& color,
               Qt::Alignment alignment) {
    painter.setPen(color);
    painter.drawText(box, static_cast<int>(alignment | Qt::AlignVCenter) | Qt::TextSingleLine,
                     QFontMetricsF(painter.font()).elidedText(text, Qt::ElideMiddle, box.width()));
}

void draw_dot(QPainter& painter, QPointF center, double radius, const QColor& color, bool hollow) {
    painter.setPen(hollow ? QPen(color, 1.5) : QPen(theme().base, 0.75));
    painter.setBrush(hollow ? QBrush() : QBrush(color));
    painter.drawEllipse(center, radius, radius);
}

void draw_curve(QPainter& painter, const QPolygonF& points, const QColor& color) {
    painter.setPen(QPen(color, 1.5));
    painter.drawPolyline(points);
    if (points.boundingRect().width() >= 8 * static_cast<double>(points.size() - 1)) {
        for (const QPointF center : points) {
            draw_dot(painter, center, 3.5, color, false);
        }
    }
}

void draw_arrow(QPainter& painter, QPointF from, QPointF to, const QColor& color, double gap) {
    constexpr double kHead = 7;
    const double length = QLineF(from, to).length();
    if (length < gap + 2) {
        return;
    }
    const QPointF along = (to - from) / length;
    const QPointF across(-along.y() * kHead * 0.45, along.x() * kHead * 0.45);
    const QPointF tip = to - along * gap;
    const QPointF neck = tip - along * kHead;
    if (length > gap + kHead) {
        painter.setPen(QPen(color, 1.2));
        painter.drawLine(from, neck);
    }
    painter.setPen(Qt::NoPen);
    painter.setBrush(color);
    painter.drawPolygon(QPolygonF({tip, neck + across, neck - across}));
}

}  // namespace opscope::views

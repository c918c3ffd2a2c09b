#include "views/plot/ratio_scale.h"

#include <QPainter>
#include <algorithm>
#include <cmath>

#include "views/style/theme.h"

namespace opscope::views {
namespace {

profiler::Interval interval_of(const profiler::Estimate& change) {
    return change.interval.value_or(profiler::Interval{*change.ratio, *change.ratio});
}

}  // namespace

RatioScale::RatioScale(double tolerance)
    : tolerance_(tolerance), reach_(std::max(5 * std::log1p(tolerance), 0.01)) {}

// An interval from two noisy trials can span decades, and would flatten all the others.
void RatioScale::include(const profiler::Estimate& change) {
    if (change.ratio) {
        const profiler::Interval interval = interval_of(change);
        const double wanted = std::max(std::log(interval.high), -std::log(interval.low));
        reach_ = std::max(reach_, std::min(wanted, std::abs(std::log(*change.ratio)) + 0.5));
    }
}

double RatioScale::most() const {
    return std::exp(reach_);
}

double RatioScale::x_of(const QRectF& area, double ratio) const {
    return area.center().x() + std::clamp(std::log(ratio) / reach_, -1.0, 1.0) * area.width() / 2;
}

void RatioScale::draw(QPainter& painter, const QRectF& area,
                      const profiler::Estimate& change) const {
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing, false);
    painter.fillRect(QRectF(QPointF(x_of(area, 1 / (1 + tolerance_)), area.top()),
                            QPointF(x_of(area, 1 + tolerance_), area.top() + area.height())),
                     translucent(theme().muted, 0.15));
    painter.fillRect(QRectF(area.center().x() - 0.5, area.top(), 1, area.height()),
                     translucent(theme().muted, 0.55));
    if (change.ratio) {
        const QColor color = verdict_color(change.verdict);
        const double y = area.center().y();
        const double low = x_of(area, interval_of(change).low);
        const double high = x_of(area, interval_of(change).high);
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(color, 2, Qt::SolidLine, Qt::FlatCap));
        painter.drawLine(QPointF(low, y), QPointF(high, y));
        painter.setPen(QPen(color, 1));
        painter.drawLine(QPointF(low, y - 4), QPointF(low, y + 4));
        painter.drawLine(QPointF(high, y - 4), QPointF(high, y + 4));
        painter.setBrush(std::abs(std::log(*change.ratio)) <= reach_ ? color : theme().base);
        painter.drawEllipse(QPointF(x_of(area, *change.ratio), y), 3, 3);
    }
    painter.restore();
}

}  // namespace opscope::views
